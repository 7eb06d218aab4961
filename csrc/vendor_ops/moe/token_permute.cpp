// Each token goes to `k` experts. `sorted_indices[t * k + c]` is the row that choice `c` of token
// `t` has among the permuted tokens. A row that is not among them was dropped, and counts as zeros.

#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"

namespace foothill::vendor_ops {
namespace {

void refuse_padded_mode(const Arguments& args) {
  require(args, !args.flag("padded_mode"), "padded_mode=True is not supported");
}

void validate_sorted_indices(const Arguments& args, std::int64_t count) {
  refuse_padded_mode(args);
  require_shape(args, "sorted_indices", {count});
  require_dtype(args, "sorted_indices", {at::kInt, at::kLong});
  limit_dtype(args, "sorted_indices", {at::kInt});
}

/// The choices that were not dropped: their positions, and their rows.
std::pair<at::Tensor, at::Tensor> kept_choices(const Arguments& args, std::int64_t rows) {
  const at::Tensor indices = args.tensor("sorted_indices").to(at::kLong);
  const at::Tensor positions = indices.ge(0).logical_and_(indices.lt(rows)).nonzero().view(-1);
  return {positions, indices.index_select(0, positions)};
}

at::Tensor token_of(const at::Tensor& positions, std::int64_t k) {
  return positions.div(k, "floor");
}

at::Tensor column_of(const at::Tensor& probs, const at::Tensor& positions) {
  return probs.take(positions).unsqueeze(1);
}

/// For each token, the sum of its rows, weighted if there are `probs`.
at::Tensor combine(const Arguments& args, const at::Tensor& permuted, const at::Tensor& probs,
                   std::int64_t tokens, std::int64_t k) {
  const auto [positions, rows] = kept_choices(args, permuted.size(0));
  const at::Tensor chosen = upcast(permuted.index_select(0, rows));
  if (probs.defined()) {
    chosen.mul_(column_of(probs, positions));
  }
  return chosen.new_zeros({tokens, permuted.size(1)}).index_add_(0, token_of(positions, k), chosen);
}

// Permuting

c10::SymInt choices_per_token(const at::Tensor& indices) {
  return indices.dim() == 1 ? 1 : indices.sym_size(1);
}

Shapes infer_permute(const Arguments& args) {
  require_rank(args, "tokens", 2);
  const at::Tensor tokens = args.tensor("tokens");
  const at::Tensor indices = args.tensor("indices");
  require(args, indices.dim() == 1 || indices.dim() == 2,
          "The dims of input indices should be 2 or 1 dimensional, but got ", indices.dim(),
          "-dimensional.");
  const c10::SymInt all = indices.sym_numel();
  const std::int64_t wanted = args.integer("num_out_tokens");
  const c10::SymInt rows = wanted > 0 ? all.min(wanted) : all + wanted;
  require(args, wanted >= 0 || rows >= 0, "num_out_tokens=", wanted, " drops more than the ", all,
          " rows that there are");
  return {Shape({rows, tokens.sym_size(1)}, tokens.scalar_type()), Shape({all}, at::kInt)};
}

void validate_permute(Arguments& args) {
  refuse_padded_mode(args);
  const at::Tensor tokens = args.tensor("tokens");
  const at::Tensor indices = args.tensor("indices");
  require(args, indices.size(0) == tokens.size(0),
          "tokens and indices should have as many rows, but their shapes are ", tokens.sizes(),
          " and ", indices.sizes());
  require_dtype(args, "indices", {at::kInt, at::kLong});
  limit_dtype(args, "tokens", {at::kFloat, at::kHalf, at::kBFloat16, at::kChar});
}

Tensors permute_tokens(const Arguments& args) {
  const at::Tensor indices = args.tensor("indices");
  const at::Tensor order = indices.reshape(-1).argsort(/*stable=*/true, 0);
  const at::Tensor kept = order.narrow(0, 0, infer_permute(args)[0].sizes[0].expect_int());
  const std::int64_t k = choices_per_token(indices).expect_int();
  return {args.tensor("tokens").index_select(0, token_of(kept, k)), order.argsort()};
}

std::vector<Named> save_for_permute(const Arguments& args, const Stack& results) {
  const at::Tensor tokens = args.tensor("tokens");
  return {{"sorted_indices", results[1]},
          {"tokens_size_0", tokens.sym_size(0)},
          {"tokens_dtype", tokens.scalar_type()},
          {"num_topK", choices_per_token(args.tensor("indices"))}};
}

Shapes infer_permute_grad(const Arguments& args) {
  require_rank(args, "grad_permuted_tokens", 2);
  return {Shape({args["tokens_size_0"].toSymInt(), args.tensor("grad_permuted_tokens").sym_size(1)},
                args["tokens_dtype"].toScalarType())};
}

void validate_permute_grad(Arguments& args) {
  validate_sorted_indices(args, args.integer("tokens_size_0") * args.integer("num_topK"));
  check_floats(args, "grad_permuted_tokens");
}

Tensors permute_grad(const Arguments& args) {
  return {combine(args, args.tensor("grad_permuted_tokens"), {}, args.integer("tokens_size_0"),
                  args.integer("num_topK"))};
}

// Unpermuting

/// The tokens, and the choices of each.
std::pair<c10::SymInt, c10::SymInt> unpermuted_grid(const Arguments& args) {
  require_rank(args, "probs", 2);
  require_rank(args, "permuted_tokens", 2);
  require_rank(args, "sorted_indices", 1);
  if (const at::Tensor probs = args.tensor("probs"); probs.defined()) {
    return {probs.sym_size(0), probs.sym_size(1)};
  }
  return {args.tensor("sorted_indices").sym_size(0), 1};
}

Shapes infer_unpermute(const Arguments& args) {
  const c10::SymInt tokens = unpermuted_grid(args).first;
  const at::Tensor permuted = args.tensor("permuted_tokens");
  return {Shape({tokens, permuted.sym_size(1)}, permuted.scalar_type())};
}

void validate_unpermute(Arguments& args) {
  const auto [tokens, k] = unpermuted_grid(args);
  require(args, k > 0, "The topk should be greater than zero, but got ", k);
  validate_sorted_indices(args, (tokens * k).expect_int());
  check_floats(args, "permuted_tokens");
  check_floats(args, "probs");
}

Tensors unpermute_tokens(const Arguments& args) {
  const auto [tokens, k] = unpermuted_grid(args);
  return {combine(args, args.tensor("permuted_tokens"), args.tensor("probs"), tokens.expect_int(),
                  k.expect_int())};
}

Shapes infer_unpermute_grad(const Arguments& args) {
  const at::Tensor permuted = args.tensor("permuted_tokens");
  const at::Tensor probs = args.tensor("probs");
  return {Shape(permuted), probs.defined() ? Shape(probs) : Shape({}, permuted.scalar_type())};
}

void validate_unpermute_grad(Arguments& args) {
  validate_unpermute(args);
  require_shape(args, "grad_unpermuted_tokens",
                C10_AS_INTARRAYREF_SLOW(infer_unpermute(args)[0].sizes));
  // Source: ops-transformer, moe_token_unpermute_grad_tiling.cpp.
  const bool is_empty = args.tensor("permuted_tokens").numel() == 0 ||
                        args.tensor("grad_unpermuted_tokens").numel() == 0;
  limit(args, !is_empty || !runs_on(a2_and_a3()),
        "[MoeTokenUnpermuteGrad] input shape has 0. Where a rank's experts got no tokens, skip "
        "npu_moe_token_unpermute, or add a token as padding.");
}

Tensors unpermute_grad(const Arguments& args) {
  const at::Tensor permuted = args.tensor("permuted_tokens");
  const at::Tensor probs = args.tensor("probs");
  const auto [positions, rows] = kept_choices(args, permuted.size(0));
  const at::Tensor tokens = token_of(positions, unpermuted_grid(args).second.expect_int());
  const at::Tensor grad = upcast(args.tensor("grad_unpermuted_tokens").index_select(0, tokens));
  at::Tensor of_probs = grad.new_zeros({});
  if (probs.defined()) {
    const at::Tensor products = upcast(permuted.index_select(0, rows)).mul_(grad).sum(1);
    of_probs = products.new_zeros({probs.numel()}).index_copy_(0, positions, products);
    grad.mul_(column_of(probs, positions));
  }
  return {grad.new_zeros(permuted.sizes()).index_add_(0, rows, grad), of_probs};
}

void define_token_permute() {
  define({
      .schema = "npu_moe_token_permute(Tensor tokens, Tensor indices, int? num_out_tokens=None, "
                "bool padded_mode=False) -> (Tensor, Tensor)",
      .doc = "The tokens sorted by expert, and the row that each choice went to.",
      .infer = infer_permute,
      .validate = validate_permute,
      .compute = permute_tokens,
      .sharding = [](const Arguments&) -> Shardings {
        return {{.arguments = {{"tokens", 1}}, .results = {1, kWholeResult}}};
      },
      .derivative =
          Derivative{
              .op = "npu_moe_token_permute_grad_v2",
              .gradients = {"grad_permuted_tokens"},
              .inputs = {"tokens"},
              .save = save_for_permute,
          },
  });
  // The vendor's sizes are plain ints, which would compile anew for each number of tokens.
  define({
      .schema = "npu_moe_token_permute_grad_v2(Tensor grad_permuted_tokens, Tensor sorted_indices, "
                "SymInt tokens_size_0, ScalarType tokens_dtype, SymInt num_topK, "
                "bool padded_mode=False) -> Tensor",
      .doc = "The gradient of `npu_moe_token_permute`.",
      .infer = infer_permute_grad,
      .validate = validate_permute_grad,
      .compute = permute_grad,
      .sharding = [](const Arguments&) -> Shardings {
        return {{.arguments = {{"grad_permuted_tokens", 1}}, .results = {1}}};
      },
  });
  const std::string rest =
      "Tensor sorted_indices, Tensor? probs=None, bool padded_mode=False, "
      "int[]? restore_shape=None)";
  define({
      .schema = "npu_moe_token_unpermute(Tensor permuted_tokens, " + rest + " -> Tensor",
      .doc = "For each token, the sum of its rows, weighted by `probs`.",
      .infer = infer_unpermute,
      .validate = validate_unpermute,
      .compute = unpermute_tokens,
      .sharding = [](const Arguments&) -> Shardings {
        return {{.arguments = {{"permuted_tokens", 1}}, .results = {1}}};
      },
      .derivative =
          Derivative{
              .op = "npu_moe_token_unpermute_grad",
              .gradients = {"grad_unpermuted_tokens"},
              .inputs = {"permuted_tokens", "probs"},
          },
  });
  define({
      .schema = "npu_moe_token_unpermute_grad(Tensor permuted_tokens, "
                "Tensor grad_unpermuted_tokens, " +
                rest + " -> (Tensor, Tensor)",
      .doc = "The gradients of `npu_moe_token_unpermute`, for `permuted_tokens` and `probs`.",
      .infer = infer_unpermute_grad,
      .validate = validate_unpermute_grad,
      .compute = unpermute_grad,
      .sharding = [](const Arguments&) -> Shardings {
        return {{.arguments = {{"permuted_tokens", 1}, {"grad_unpermuted_tokens", 1}},
                 .results = {1, kPartialSum}}};
      },
  });
}

const Registration kTokenPermute(define_token_permute);

}  // namespace
}  // namespace foothill::vendor_ops
