// Ops that choose each token's experts. Among equal scores the first expert wins.
// Sources: Ascend/op-plugin, the manual's pages for npu_moe_gating_top_k and its _softmax, and
// test/test_custom_ops/test_atb_group_topk.py.

#include <ATen/ops/arange.h>

#include <limits>

#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"

namespace foothill::vendor_ops {
namespace {

at::Tensor best_indices(const at::Tensor& scores, std::int64_t count) {
  return scores.argsort(/*stable=*/true, -1, /*descending=*/true).narrow(-1, 0, count);
}

/// For `[tokens, experts]`: True outside the `kept` best of equal groups of experts. A group's
/// score is the sum of its `summed` best.
at::Tensor outside_best_groups(const at::Tensor& scores, std::int64_t groups, std::int64_t kept,
                               std::int64_t summed) {
  const at::Tensor grouped = scores.unflatten(1, {groups, scores.size(1) / groups});
  const at::Tensor totals = std::get<0>(grouped.topk(summed)).sum(-1);
  const at::Tensor outside =
      totals.new_ones(totals.sizes(), at::kBool).scatter_(1, best_indices(totals, kept), false);
  return outside.unsqueeze(-1).expand_as(grouped).flatten(1);
}

void require_groups(const Arguments& args, std::int64_t experts, std::int64_t groups,
                    std::int64_t kept, std::int64_t summed) {
  require(args, groups > 0 && experts % groups == 0, "the ", experts, " experts cannot form ",
          groups, " equal groups");
  require(args, 0 < kept && kept <= groups, "cannot keep ", kept, " of ", groups, " groups");
  require(args, 0 < summed && summed <= experts / groups, "cannot add the best ", summed,
          " scores of a group of ", experts / groups);
}

std::int64_t scores_in_a_group_total(const Arguments& args) {
  return args.integer("group_select_mode") == 1 && args.integer("group_count") > 1 ? 2 : 1;
}

Shapes infer_gating(const Arguments& args) {
  const at::Tensor x = args.tensor("x");
  require(args, x.dim() == 2, "The x should be 2D");
  const std::int64_t k = args.integer("k");
  require(args, k > 0, "k should be positive, but got ", k);
  return {Shape({x.sym_size(0), k}, x.scalar_type()), Shape({x.sym_size(0), k}, at::kInt),
          Shape(x.sym_sizes(), at::kFloat)};
}

/// Source: ops-transformer, moe/moe_gating_top_k/op_host/moe_gating_top_k_tiling.cpp.
void limit_gating_groups(const Arguments& args, std::int64_t experts, std::int64_t groups) {
  if (groups == args.integer("k_group") || groups == experts || !runs_on(a2_and_a3())) {
    return;
  }
  const std::int64_t padded = groups * (((experts / groups) + 31) / 32 * 32);
  limit(args, padded <= 2048, "group count * group expert count align is: ", padded,
        ", but should not greater than 2048. Each group is padded to a multiple of 32 experts.");
  limit(args, args["tid2eid"].isNone(),
        "hash mode only supports simplified path. With tid2eid, k_group must equal group_count or "
        "group_count must equal expert_count.");
}

void validate_gating(Arguments& args) {
  const at::Tensor x = args.tensor("x");
  const std::int64_t experts = x.size(1);
  check_floats(args, "x");
  require_dtype(args, "bias", {x.scalar_type()});
  require_shape(args, "bias", {experts});
  for (const std::string_view name : {"group_select_mode", "renorm", "norm_type"}) {
    require_one_of(args, name, {0, 1});
  }
  const std::int64_t groups = args.integer("group_count");
  require_groups(args, experts, groups, args.integer("k_group"), scores_in_a_group_total(args));
  const std::int64_t candidates = experts / groups * args.integer("k_group");
  require(args, args.integer("k") <= candidates, "k is ", args.integer("k"),
          ", but the groups that are kept have only ", candidates, " experts");
  require(args, args["input_ids"].isNone() == args["tid2eid"].isNone(),
          "input_ids and tid2eid must be both provided or both omitted");
  if (const at::Tensor table = args.tensor("tid2eid"); table.defined()) {
    require_rank(args, "tid2eid", 2);
    require_shape(args, "tid2eid", {table.size(0), args.integer("k")});
    require_shape(args, "input_ids", {x.size(0)});
    require_dtype(args, "tid2eid", {at::kInt, at::kLong});
    require_dtype(args, "input_ids", {at::kInt, at::kLong});
  }
  limit(args, experts <= 2048, "there should be at most 2048 experts, but got ", experts);
  limit_gating_groups(args, experts, groups);
}

at::Tensor chosen_experts(const Arguments& args, const at::Tensor& scores) {
  if (const at::Tensor table = args.tensor("tid2eid"); table.defined()) {
    return table.index_select(0, args.tensor("input_ids")).to(at::kLong);
  }
  at::Tensor steered = args["bias"].isNone() ? scores : scores.add(args.tensor("bias"));
  if (const std::int64_t groups = args.integer("group_count"); groups > 1) {
    steered = steered.masked_fill(outside_best_groups(steered, groups, args.integer("k_group"),
                                                      scores_in_a_group_total(args)),
                                  -std::numeric_limits<double>::infinity());
  }
  return best_indices(steered, args.integer("k"));
}

Tensors gating(const Arguments& args) {
  const at::Tensor x = upcast(args.tensor("x"));
  const bool is_sigmoid = args.integer("norm_type") == 1;
  const at::Tensor scores = is_sigmoid ? x.sigmoid() : x.softmax(1);
  const at::Tensor experts = chosen_experts(args, scores);
  const at::Tensor weights = scores.gather(1, experts);
  // The manual knows only renorm=0. vllm-ascend passes 1 to have the weights of a softmax add to 1.
  if (is_sigmoid || args.integer("renorm") == 1) {
    weights.div_(weights.sum(1, /*keepdim=*/true).add_(args.number("eps")));
  }
  return {weights.mul_(args.number("routed_scaling_factor")), experts, scores};
}

Shapes infer_softmax_gating(const Arguments& args) {
  const at::Tensor x = args.tensor("x");
  require(args, x.dim() == 2 || x.dim() == 3, "The x should be 2D or 3D");
  const std::int64_t k = args.integer("k");
  require(args, 0 <= k && k <= x.sym_size(-1), "The k should be in [0, ", x.sym_size(-1), "]");
  Shape weights(x);
  weights.sizes.back() = k;
  return {weights, Shape(weights.sizes, at::kInt), Shape(weights.sizes, at::kInt)};
}

void validate_softmax_gating(Arguments& args) {
  const at::Tensor x = args.tensor("x");
  check_floats(args, "x");
  require_dtype(args, "finished", {at::kBool});
  require_shape(args, "finished", x.sizes().slice(0, x.dim() - 1));
  limit(args, args.integer("k") <= 1024, "k should be at most 1024");
}

Tensors softmax_gating(const Arguments& args) {
  const at::Tensor scores = upcast(args.tensor("x")).flatten(0, -2).softmax(1);
  const at::Tensor experts = best_indices(scores, args.integer("k"));
  const at::Tensor weights = scores.gather(1, experts);
  if (const at::Tensor finished = args.tensor("finished"); finished.defined()) {
    experts.masked_fill_(finished.flatten().unsqueeze(1), scores.size(1));
  }
  const at::Tensor rows = at::arange(experts.numel(), experts.options());
  return {weights, experts, rows.view({experts.size(1), experts.size(0)}).t()};
}

void define_gating() {
  define({
      .schema = "npu_moe_gating_top_k(Tensor x, int k, *, Tensor? bias=None, "
                "Tensor? input_ids=None, Tensor? tid2eid=None, int k_group=1, int group_count=1, "
                "int group_select_mode=0, int renorm=0, int norm_type=0, bool out_flag=False, "
                "float routed_scaling_factor=1.0, float eps=1e-20) -> (Tensor, Tensor, Tensor)",
      .doc = "Each token's weights for its `k` best experts, those experts, and all scores, by "
             "softmax or sigmoid. `bias` and the groups only steer the choice.",
      .chips = a2_and_later(),
      .infer = infer_gating,
      .validate = validate_gating,
      .compute = gating,
  });
  define({
      .schema = "npu_moe_gating_top_k_softmax(Tensor x, Tensor? finished=None, int k=1) "
                "-> (Tensor, Tensor, Tensor)",
      .doc = "The `k` largest of each row's softmax, their experts, and their places when listed "
             "by column. A finished row gets the number of experts as its expert.",
      .chips = a2_and_later_or_310p(),
      .infer = infer_softmax_gating,
      .validate = validate_softmax_gating,
      .compute = softmax_gating,
      .refuses_backward = true,
  });
  define({
      .schema = "_npu_group_topk(Tensor(a!) self, int k=0, int group_num=1, int n=1) -> ()",
      .doc =
          "Zeroes the scores outside each token's `k` best groups, by the sum of their `n` best.",
      .chips = a2_and_later_or_310p(),
      .validate =
          [](Arguments& args) {
            require_rank(args, "self", 2);
            check_halves(args, "self");
            require_groups(args, args.tensor("self").size(1), args.integer("group_num"),
                           args.integer("k"), args.integer("n"));
          },
      .compute = [](const Arguments& args) -> Tensors {
        const at::Tensor scores = args.tensor("self");
        scores.masked_fill_(outside_best_groups(upcast(scores), args.integer("group_num"),
                                                args.integer("k"), args.integer("n")),
                            0);
        return {};
      },
  });
}

const Registration kGating(define_gating);

}  // namespace
}  // namespace foothill::vendor_ops
