// Sorting tokens by expert, and back, where a map of [tokens, experts] says who goes where.
//
// Without `drop_and_pad`, each token has the same number `k` of experts, and
// `sorted_indices[t * k + c]` is the row of token `t`'s choice `c`. With it, each expert has the
// same number of rows, and `sorted_indices[r]` is the token in row `r`.
// Sources: Ascend/op-plugin, op_plugin/ops/opapi/MoeToken*WithRoutingMap*.cpp and their tests;
// hicann/ops-transformer, moe/moe_token_*_with_routing_map*/README.md.

#include <ATen/ops/arange.h>

#include <algorithm>

#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"

namespace foothill::vendor_ops {
namespace {

/// For each of `count` places, which of `parts` equal runs it lies in.
at::Tensor run_of_each(std::int64_t count, std::int64_t parts) {
  return at::arange(count).div(std::max<std::int64_t>(1, count / std::max<std::int64_t>(1, parts)),
                               "floor");
}

/// The pairs of an expert and a token that the map marks, sorted by expert.
at::Tensor marked_pairs(const Arguments& args, std::int64_t rows) {
  const at::Tensor marked = args.tensor("routing_map").ne(0);
  const std::int64_t choices = rows / std::max<std::int64_t>(1, marked.size(0));
  require(args, marked.sum(1).eq(choices).all().item<bool>(),
          "without drop_and_pad, routing_map should give each token ", choices, " experts, for ",
          rows, " permuted tokens");
  return marked.t().nonzero();
}

/// The token in each row.
at::Tensor tokens_by_row(const at::Tensor& sorted_indices, std::int64_t tokens, bool is_padded) {
  const at::Tensor indices = sorted_indices.to(at::kLong);
  return is_padded ? indices
                   : indices.new_zeros(indices.sizes())
                         .index_copy_(0, indices, run_of_each(indices.numel(), tokens));
}

/// The place in a flat [tokens, experts] that each row stands for.
at::Tensor cells_by_row(const Arguments& args, const at::Tensor& tokens, std::int64_t experts) {
  const std::int64_t rows = tokens.numel();
  return tokens.mul(experts).add_(args.flag("drop_and_pad")
                                      ? run_of_each(rows, experts)
                                      : marked_pairs(args, rows).select(1, 0));
}

at::Tensor sum_by_token(const at::Tensor& rows, const at::Tensor& token_of_row,
                        std::int64_t tokens) {
  return rows.new_zeros({tokens, rows.size(1)}).index_add_(0, token_of_row, rows);
}

void validate_map(const Arguments& args, std::int64_t tokens) {
  require_rank(args, "routing_map", 2);
  require_dtype(args, "routing_map", {at::kBool, at::kChar});
  if (const at::Tensor map = args.tensor("routing_map"); map.defined()) {
    require_shape(args, "routing_map", {tokens, map.size(1)});
  }
}

void validate_probs(const Arguments& args, std::int64_t tokens) {
  validate_map(args, tokens);
  if (args.tensor("probs").defined()) {
    require(args, args.tensor("routing_map").defined(), "probs needs routing_map");
    require_shape(args, "probs", args.tensor("routing_map").sizes());
    check_floats(args, "probs");
  }
}

void validate_row_indices(const Arguments& args, std::string_view name, std::int64_t rows) {
  require_shape(args, name, {rows});
  check_indices(args, name, at::kInt);
}

// Permuting

Shapes infer_permute_by_map(const Arguments& args) {
  require_rank(args, "tokens", 2);
  require_rank(args, "routing_map", 2);
  const at::Tensor tokens = args.tensor("tokens");
  const at::Tensor probs = args.tensor("probs");
  const bool is_padded = args.flag("drop_and_pad");
  const bool is_given = !args["num_out_tokens"].isNone();
  c10::SymInt rows = is_given ? args.integer("num_out_tokens") : tokens.sym_size(0);
  if (is_given || is_padded) {
    const c10::SymInt unit = args.tensor("routing_map").sym_size(is_padded ? 1 : 0);
    require(args, rows >= 0, "num_out_tokens should not be negative, but got ", rows);
    rows = unit == 0 ? 0 : rows / unit * unit;
  }
  return {Shape({rows, tokens.sym_size(1)}, tokens.scalar_type()),
          probs.defined() ? Shape({rows}, probs.scalar_type()) : Shape(), Shape({rows}, at::kInt)};
}

void validate_permute_by_map(Arguments& args) {
  check_floats(args, "tokens");
  validate_probs(args, args.tensor("tokens").size(0));
  require(args, infer_permute_by_map(args)[0].sizes[0] <= args.tensor("routing_map").numel(),
          "num_out_tokens should be at most the number of tokens times that of experts");
  // Source: aclnn_moe_token_permute_with_routing_map.cpp.
  if (const at::ScalarType dtype = args.tensor("tokens").scalar_type(); runs_on(a2_and_a3())) {
    limit_dtype(args, "probs", {dtype, dtype == at::kBFloat16 ? at::kFloat : dtype});
  }
}

Tensors permute_by_map(const Arguments& args) {
  const at::Tensor map = args.tensor("routing_map");
  const at::Tensor probs = args.tensor("probs");
  const std::int64_t rows = infer_permute_by_map(args)[0].sizes[0].expect_int();
  const std::int64_t experts = map.size(1);
  const bool is_padded = args.flag("drop_and_pad");
  // An expert with too few tokens is filled up with the first that did not choose it.
  const at::Tensor tokens = is_padded ? map.t()
                                            .to(at::kChar)
                                            .argsort(/*stable=*/true, 1, /*descending=*/true)
                                            .narrow(1, 0, rows / std::max<std::int64_t>(1, experts))
                                            .flatten()
                                      : marked_pairs(args, rows).select(1, 1);
  return {args.tensor("tokens").index_select(0, tokens),
          probs.defined() ? probs.take(cells_by_row(args, tokens, experts)) : probs,
          is_padded ? tokens : tokens.argsort(/*stable=*/true, 0)};
}

std::vector<Named> save_for_permute_by_map(const Arguments& args, const Stack& results) {
  return {{"sorted_indices", results[2]},
          {"experts_num", args.tensor("routing_map").sym_size(1)},
          {"tokens_num", args.tensor("tokens").sym_size(0)}};
}

Shapes infer_permute_by_map_grad(const Arguments& args) {
  require_rank(args, "permuted_token_out_grad", 2);
  const at::Tensor grad = args.tensor("permuted_token_out_grad");
  const at::Tensor of_probs = args.tensor("probs_grad");
  const c10::SymInt tokens = args["tokens_num"].toSymInt();
  return {Shape({tokens, grad.sym_size(1)}, grad.scalar_type()),
          of_probs.defined()
              ? Shape({tokens, args["experts_num"].toSymInt()}, of_probs.scalar_type())
              : Shape()};
}

void validate_permute_by_map_grad(Arguments& args) {
  const std::int64_t rows = args.tensor("permuted_token_out_grad").size(0);
  check_floats(args, "permuted_token_out_grad");
  validate_row_indices(args, "sorted_indices", rows);
  validate_map(args, args.integer("tokens_num"));
  require_shape(args, "probs_grad", {rows});
}

Tensors permute_by_map_grad(const Arguments& args) {
  const std::int64_t count = args.integer("tokens_num");
  const std::int64_t experts = args.integer("experts_num");
  const at::Tensor tokens =
      tokens_by_row(args.tensor("sorted_indices"), count, args.flag("drop_and_pad"));
  const at::Tensor of_probs = args.tensor("probs_grad");
  return {sum_by_token(upcast(args.tensor("permuted_token_out_grad")), tokens, count),
          of_probs.defined() ? of_probs.new_zeros({count * experts})
                                   .index_copy_(0, cells_by_row(args, tokens, experts), of_probs)
                             : of_probs};
}

// Unpermuting

Shapes infer_unpermute_by_map(const Arguments& args) {
  require_rank(args, "permuted_tokens", 2);
  const std::vector<c10::SymInt> restored = args["restore_shape"].toSymIntVector();
  require(args, restored.size() == 2, "restore_shape should be [tokens, hidden size]");
  const at::Tensor indices = args.tensor("sorted_indices");
  const at::Tensor probs = args.tensor("probs");
  return {Shape(restored, args.tensor("permuted_tokens").scalar_type()), Shape(indices),
          Shape(indices),
          probs.defined() ? Shape(indices.sym_sizes(), probs.scalar_type()) : Shape()};
}

void validate_unpermute_by_map(Arguments& args) {
  const at::Tensor permuted = args.tensor("permuted_tokens");
  const std::vector<std::int64_t> restored = args.integers("restore_shape");
  require(args, restored[0] >= 0 && restored[1] == permuted.size(1), "restore_shape ",
          c10::IntArrayRef(restored), " does not fit permuted_tokens of shape ", permuted.sizes());
  check_floats(args, "permuted_tokens");
  validate_row_indices(args, "sorted_indices", permuted.size(0));
  validate_probs(args, restored[0]);
}

Tensors unpermute_by_map(const Arguments& args) {
  const bool is_padded = args.flag("drop_and_pad");
  const std::int64_t count = args.integers("restore_shape")[0];
  const at::Tensor probs = args.tensor("probs");
  const at::Tensor tokens = tokens_by_row(args.tensor("sorted_indices"), count, is_padded);
  const auto [sorted_tokens, rows] = tokens.sort(/*stable=*/true, 0, /*descending=*/false);
  at::Tensor permuted = upcast(args.tensor("permuted_tokens"));
  at::Tensor weights;
  if (probs.defined()) {
    weights = probs.take(cells_by_row(args, tokens, probs.size(1)));
    permuted = permuted.mul(weights.unsqueeze(1).to(permuted.scalar_type()));
    weights = is_padded ? weights : weights.take(rows);
  }
  return {sum_by_token(permuted, tokens, count), rows, sorted_tokens, weights};
}

Shapes infer_unpermute_by_map_grad(const Arguments& args) {
  require_rank(args, "unpermuted_tokens_grad", 2);
  require_rank(args, "out_index", 1);
  const at::Tensor grad = args.tensor("unpermuted_tokens_grad");
  const at::Tensor probs = args.tensor("probs");
  return {Shape({args.tensor("out_index").sym_size(0), grad.sym_size(1)}, grad.scalar_type()),
          probs.defined() ? Shape(probs.sym_sizes(), grad.scalar_type()) : Shape()};
}

void validate_unpermute_by_map_grad(Arguments& args) {
  const at::Tensor grad = args.tensor("unpermuted_tokens_grad");
  const std::int64_t rows = args.tensor("out_index").size(0);
  check_floats(args, "unpermuted_tokens_grad");
  validate_row_indices(args, "out_index", rows);
  validate_row_indices(args, "permuted_token_id", rows);
  validate_probs(args, grad.size(0));
  require(args, args.tensor("permuted_tokens").defined() || !args.tensor("probs").defined(),
          "probs needs permuted_tokens");
  require_shape(args, "permuted_tokens", {rows, grad.size(1)});
}

Tensors unpermute_by_map_grad(const Arguments& args) {
  const at::Tensor incoming = upcast(args.tensor("unpermuted_tokens_grad"));
  const at::Tensor probs = args.tensor("probs");
  const at::Tensor rows = args.tensor("out_index").to(at::kLong);
  // Without padding, callers pass `sorted_indices` for both, and the token follows from the place.
  const at::Tensor tokens =
      args.flag("drop_and_pad")
          ? rows.new_zeros(rows.sizes())
                .index_copy_(0, rows, args.tensor("permuted_token_id").to(at::kLong))
          : tokens_by_row(rows, incoming.size(0), /*is_padded=*/false);
  const at::Tensor grad = incoming.index_select(0, tokens);
  if (!probs.defined()) {
    return {grad, probs};
  }
  const at::Tensor cells = cells_by_row(args, tokens, probs.size(1));
  const at::Tensor products = grad.mul(args.tensor("permuted_tokens")).sum(1);
  return {grad.mul(probs.take(cells).unsqueeze(1)),
          products.new_zeros({probs.numel()}).index_copy_(0, cells, products)};
}

void define_routing_by_map() {
  define({
      .schema = "npu_moe_token_permute_with_routing_map(Tensor tokens, Tensor routing_map, *, "
                "Tensor? probs=None, int? num_out_tokens=None, bool drop_and_pad=False) "
                "-> (Tensor, Tensor, Tensor)",
      .doc = "The tokens and their `probs` sorted by expert, and the indices that undo that.",
      .chips = a2_and_later(),
      .infer = infer_permute_by_map,
      .validate = validate_permute_by_map,
      .compute = permute_by_map,
      .derivative =
          Derivative{
              .op = "npu_moe_token_permute_with_routing_map_grad",
              .gradients = {"permuted_token_out_grad", "probs_grad"},
              .inputs = {"tokens", "probs"},
              .save = save_for_permute_by_map,
          },
  });
  define({
      .schema = "npu_moe_token_permute_with_routing_map_grad(Tensor permuted_token_out_grad, "
                "Tensor? probs_grad, Tensor sorted_indices, Tensor routing_map, "
                "SymInt experts_num, SymInt tokens_num, bool drop_and_pad) -> (Tensor, Tensor)",
      .doc = "The gradients of `npu_moe_token_permute_with_routing_map`.",
      .chips = a2_and_later(),
      .infer = infer_permute_by_map_grad,
      .validate = validate_permute_by_map_grad,
      .compute = permute_by_map_grad,
  });
  // The vendor's `restore_shape` is plain ints, which would compile anew for each number of tokens.
  const std::string unpermute =
      "npu_moe_token_unpermute_with_routing_map(Tensor permuted_tokens, Tensor sorted_indices, "
      "SymInt[] restore_shape, *, Tensor? probs=None, Tensor? routing_map=None, "
      "bool drop_and_pad=False)";
  define({
      .schema = "_" + unpermute + " -> (Tensor, Tensor, Tensor, Tensor)",
      .doc = "For each token, the sum of its rows, weighted by `probs`. Then the rows sorted by "
             "token, their tokens, and their weights.",
      .chips = a2_and_later(),
      .infer = infer_unpermute_by_map,
      .validate = validate_unpermute_by_map,
      .compute = unpermute_by_map,
      .derivative =
          Derivative{
              .op = "npu_moe_token_unpermute_with_routing_map_grad",
              .gradients = {"unpermuted_tokens_grad"},
              .inputs = {"permuted_tokens", "probs"},
              .save = [](const Arguments&, const Stack& results) -> std::vector<Named> {
                return {{"out_index", results[1]}, {"permuted_token_id", results[2]}};
              },
          },
  });
  define({
      .schema = unpermute + " -> Tensor",
      .doc = "The first result of `_npu_moe_token_unpermute_with_routing_map`.",
      .composite =
          [](const Arguments& args) {
            return Stack{call_op("_npu_moe_token_unpermute_with_routing_map", args)[0]};
          },
  });
  define({
      .schema = "npu_moe_token_unpermute_with_routing_map_grad(Tensor unpermuted_tokens_grad, "
                "Tensor out_index, Tensor permuted_token_id, Tensor? routing_map, "
                "Tensor? permuted_tokens, Tensor? probs, bool drop_and_pad, "
                "SymInt[] restore_shape) -> (Tensor, Tensor)",
      .doc = "The gradients of `npu_moe_token_unpermute_with_routing_map`.",
      .chips = a2_and_later(),
      .infer = infer_unpermute_by_map_grad,
      .validate = validate_unpermute_by_map_grad,
      .compute = unpermute_by_map_grad,
  });
}

const Registration kRoutingByMap(define_routing_by_map);

}  // namespace
}  // namespace foothill::vendor_ops
