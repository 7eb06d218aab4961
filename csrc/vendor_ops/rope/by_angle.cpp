// Ops that are given the cosines and sines of each token.
// Sources: Ascend/op-plugin, docs/zh/custom_APIs/torch_npu/torch_npu-apply_rotary_pos_emb.md and
// torch_npu-npu_interleave_rope.md.

#include <ATen/ExpandUtils.h>

#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"
#include "vendor_ops/rope/rotation.h"

namespace foothill::vendor_ops {
namespace {

void validate_angles(const Arguments& args, std::string_view name, std::int64_t rank) {
  const at::Tensor x = args.tensor(name);
  const at::Tensor cos = args.tensor("cos");
  require_rank(args, name, rank);
  require_rank(args, "cos", rank);
  require_shape(args, "sin", cos.sizes());
  require(args,
          cos.size(-1) > 0 && cos.size(-1) % 2 == 0 && cos.size(-1) <= x.size(-1) &&
              at::is_expandable_to(cos.sizes().slice(0, rank - 1), x.sizes().slice(0, rank - 1)),
          "cos of shape ", cos.sizes(), " should have an even width, and broadcast to ", name,
          " of shape ", x.sizes());
  limit_dtype(args, "cos", {x.scalar_type()});
  limit_dtype(args, "sin", {x.scalar_type()});
}

void validate_apply_rope(Arguments& args) {
  require_one_of(args, "rotary_mode", {"half", "quarter", "interleave"});
  check_floats(args, "query");
  for (const std::string_view name : {"query", "key"}) {
    validate_angles(args, name, args.text("layout") == "TND" ? 3 : 4);
  }
  require(args, args.text("rotary_mode") != "quarter" || args.tensor("cos").size(-1) % 4 == 0,
          "with rotary_mode='quarter', the width of cos should be a multiple of 4");
  const std::int64_t width = args.tensor("query").size(-1);
  limit(args, width == 64 || width == 128 || runs_on(only_950()),
        "the width of a head should be 64 or 128, but got ", width);
}

Tensors apply_rope(const Arguments& args) {
  const std::string& mode = args.text("rotary_mode");
  const RopePairs pairs = mode == "half"      ? RopePairs::kHalves
                          : mode == "quarter" ? RopePairs::kQuarters
                                              : RopePairs::kNeighbours;
  for (const at::Tensor& x : {args.tensor("query"), args.tensor("key")}) {
    x.copy_(rope(x, args.tensor("cos"), args.tensor("sin"), pairs));
  }
  return {};
}

void validate_interleave_rope(Arguments& args) {
  check_halves(args, "x");
  validate_angles(args, "x", 4);
  const std::int64_t width = args.tensor("x").size(3);
  require(args, args.tensor("cos").size(3) == width, "cos should be as wide as x");
  if (!runs_on(only_950())) {
    limit(args, width == 64, "the width of a head should be 64, but got ", width);
    limit(args, args.tensor("cos").size(1) == 1, "cos and sin should have one head");
  }
}

void define_rope_by_angle() {
  define({
      // The vendor's schema does not mark the two arguments that it writes and returns.
      .schema =
          "npu_apply_rotary_pos_emb(Tensor(a!) query, Tensor(b!) key, Tensor cos, Tensor sin, "
          "str layout='BSND', str rotary_mode='half') -> (Tensor(a!), Tensor(b!))",
      .doc = "Turns `query` and `key` by the given angles.",
      .validate = validate_apply_rope,
      .compute = apply_rope,
  });
  define({
      .schema = "npu_interleave_rope(Tensor x, Tensor cos, Tensor sin) -> Tensor",
      .doc = "`x` with its even channels moved before the odd ones, and then turned by halves.",
      .chips = a2_and_later(),
      .infer = [](const Arguments& args) -> Shapes { return {Shape(args.tensor("x"))}; },
      .validate = validate_interleave_rope,
      .compute = [](const Arguments& args) -> Tensors {
        return {deinterleaved_rope(args.tensor("x"), args.tensor("cos"), args.tensor("sin"))};
      },
      .refuses_backward = true,
  });
}

const Registration kRopeByAngle(define_rope_by_angle);

}  // namespace
}  // namespace foothill::vendor_ops
