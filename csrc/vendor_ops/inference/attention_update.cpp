// Source: Ascend/op-plugin, docs/zh/custom_APIs/torch_npu/torch_npu-npu_attention_update.md.

#include <ATen/ops/stack.h>

#include <limits>

#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"

namespace foothill::vendor_ops {
namespace {

Shapes infer_attention_update(const Arguments& args) {
  const Tensors lse = args.tensors("lse");
  const Tensors parts = args.tensors("local_out");
  require(args, !lse.empty() && lse.size() == parts.size(),
          "lse and local_out should be as long, and not empty, but have ", lse.size(), " and ",
          parts.size(), " tensors");
  return {Shape(parts[0]), args.integer("update_type") == 1 ? Shape(lse[0]) : Shape()};
}

void validate_attention_update(Arguments& args) {
  require_one_of(args, "update_type", {0, 1});
  const Tensors lse = args.tensors("lse");
  const Tensors parts = args.tensors("local_out");
  for (std::size_t index = 0; index < parts.size(); ++index) {
    const at::Tensor& part = parts[index];
    check_floats(args, "local_out", part);
    require(args, part.dim() == 2 && part.sizes() == parts[0].sizes(),
            "local_out should be matrices of one shape, but one has shape ", part.sizes());
    require(args, lse[index].sizes() == part.sizes().slice(0, 1), "each lse should have shape ",
            part.sizes().slice(0, 1), ", but one has ", lse[index].sizes());
    limit(args, lse[index].scalar_type() == at::kFloat, "lse should be float32, but got ",
          lse[index].scalar_type());
  }
  const std::int64_t width = parts[0].size(1);
  limit(args, parts.size() <= 16, "there should be at most 16 parts, but got ", parts.size());
  limit(args, width % 8 == 0 && width <= 512,
        "the width of a head should be a multiple of 8, and at most 512, but got ", width);
}

Tensors attention_update(const Arguments& args) {
  constexpr double kNoKey = std::numeric_limits<double>::infinity();
  const at::Tensor parts = upcast(at::stack(args.tensors("local_out")));
  const at::Tensor lse = at::stack(args.tensors("lse")).to(parts.scalar_type());
  const at::Tensor is_empty = lse.isinf();
  const at::Tensor total = lse.masked_fill_(is_empty, -kNoKey).logsumexp(0);
  const at::Tensor weights = lse.sub_(total).exp_().masked_fill_(is_empty, 0);
  return {parts.mul_(weights.unsqueeze(-1)).sum(0), total};
}

void define_attention_update() {
  define({
      .schema = "npu_attention_update(Tensor[] lse, Tensor[] local_out, int update_type) "
                "-> (Tensor, Tensor)",
      .doc = "Attention over all keys, from its results over parts of them. With `update_type=1`, "
             "also the joint lse.",
      .chips = a2_and_later(),
      .infer = infer_attention_update,
      .validate = validate_attention_update,
      .compute = attention_update,
  });
}

const Registration kAttentionUpdate(define_attention_update);

}  // namespace
}  // namespace foothill::vendor_ops
