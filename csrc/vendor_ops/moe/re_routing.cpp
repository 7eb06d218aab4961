// After an all-to-all, tokens are ordered by rank and then by expert. This puts the expert first.
// Source: Ascend/op-plugin, docs/zh/custom_APIs/torch_npu/torch_npu-npu_moe_re_routing.md.

#include <ATen/ops/arange.h>
#include <ATen/ops/bucketize.h>

#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"

namespace foothill::vendor_ops {
namespace {

Shapes infer_re_routing(const Arguments& args) {
  const at::Tensor tokens = args.tensor("tokens");
  const at::Tensor counts = args.tensor("expert_token_num_per_rank");
  const at::Tensor scales = args.tensor("per_token_scales");
  require_rank(args, "tokens", 2);
  require_rank(args, "expert_token_num_per_rank", 2);
  return {Shape(tokens), scales.defined() ? Shape(scales) : Shape({tokens.sym_size(0)}, at::kFloat),
          Shape({tokens.sym_size(0)}, at::kInt), Shape({counts.sym_size(1)}, counts.scalar_type())};
}

/// Source: ops-transformer, moe/moe_re_routing/op_host: moe_re_routing_membase_tiling.cpp and
/// moe_re_routing_def.cpp.
void limit_re_routing(const Arguments& args) {
  const std::int64_t hidden = args.tensor("tokens").size(1);
  limit(args, hidden <= 16384, "tokenSize should <= 16384, but the hidden size is ", hidden, ".");
  limit(args, args.integer("expert_token_num_type") == 1,
        "expertTokenNumType should == 1. This chip gives counts, and not their cumulative sum.");
  limit(args, args.integer("idx_type") == 0,
        "idxType should == 0. This chip gives indices to gather by, and not to scatter by.");
  limit_dtype(args, "per_token_scales", {at::kFloat});
}

void validate_re_routing(Arguments& args) {
  require_dtype(args, "expert_token_num_per_rank", {at::kInt, at::kLong});
  require_one_of(args, "expert_token_num_type", {0, 1});
  require_one_of(args, "idx_type", {0, 1});
  limit_dtype(args, "tokens", {at::kHalf, at::kBFloat16, at::kChar});
  const at::Tensor scales = args.tensor("per_token_scales");
  require(
      args,
      !scales.defined() || (scales.dim() > 0 && scales.size(0) == args.tensor("tokens").size(0)),
      "per_token_scales should have a row for each token");
  if (runs_on(a2_and_a3())) {
    limit_re_routing(args);
  }
}

Tensors re_route(const Arguments& args) {
  const at::Tensor tokens = args.tensor("tokens");
  const at::Tensor counts = args.tensor("expert_token_num_per_rank");
  const at::Tensor scales = args.tensor("per_token_scales");
  const at::Tensor run = at::bucketize(at::arange(tokens.size(0)), counts.flatten().cumsum(0),
                                       /*out_int32=*/false, /*right=*/true);
  // Tokens that no count covers come last.
  const at::Tensor order = run.remainder(std::max<std::int64_t>(counts.size(1), 1))
                               .masked_fill_(run.eq(counts.numel()), counts.size(1))
                               .argsort(/*stable=*/true, 0);
  const at::Tensor totals = counts.sum(0);
  return {tokens.index_select(0, order),
          scales.defined() ? scales.index_select(0, order) : order.new_zeros(order.sizes()),
          args.integer("idx_type") == 0 ? order : order.argsort(),
          args.integer("expert_token_num_type") == 1 ? totals : totals.cumsum(0)};
}

void define_re_routing() {
  define({
      .schema = "npu_moe_re_routing(Tensor tokens, Tensor expert_token_num_per_rank, *, "
                "Tensor? per_token_scales=None, int expert_token_num_type=1, int idx_type=0, "
                "int? tokens_dtype=None) -> (Tensor, Tensor, Tensor, Tensor)",
      .doc = "The tokens and their scales in the order of their experts, where each came from, and "
             "each expert's count.",
      .chips = a2_and_later(),
      .infer = infer_re_routing,
      .validate = validate_re_routing,
      .compute = re_route,
  });
}

const Registration kReRouting(define_re_routing);

}  // namespace
}  // namespace foothill::vendor_ops
