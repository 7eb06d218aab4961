// Source: Ascend/op-plugin, op_plugin/ops/opapi/GroupedMatmulSwigluQuantV2NpuOpapi.cpp.

#include "vendor_ops/moe/small_experts.h"

#include <ATen/ops/silu.h>

#include "torch_adapter/dtypes.h"
#include "vendor_ops/framework/checks.h"
#include "vendor_ops/matmul/product.h"
#include "vendor_ops/matmul/small_operand.h"
#include "vendor_ops/moe/groups.h"
#include "vendor_ops/quant/mx.h"

namespace foothill::vendor_ops::small_experts {
namespace {

/// A value of `quant_mode` and `dequant_mode`. With 0, each row has a float32 scale.
constexpr std::int64_t kMx = 2;

c10::SymInt gated_width(const Arguments& args) {
  return args.tensors("weight_scale")[0].sym_size(args.integer("dequant_mode") == kMx ? -2 : -1) /
         2;
}

}  // namespace

bool applies(const Arguments& args) {
  return args.find("x_dtype") != nullptr &&
         SmallOperand(args, args.tensor("x"), "x_dtype").is_small();
}

Shapes infer(const Arguments& args) {
  const Tensors scales = args.tensors("weight_scale");
  require(args, !scales.empty() && scales.size() == args.tensors("weight").size(),
          "weight and weight_scale should be as long");
  const c10::SymInt rows = args.tensor("x").sym_size(0);
  const c10::SymInt width = gated_width(args);
  const MxFormat format(args, "quant_dtype");
  if (args.integer("quant_mode") != kMx) {
    return {format.target.shape(args, {rows, width}), Shape({rows}, at::kFloat)};
  }
  Shapes shapes = format.shapes(args, {rows, width});
  shapes[0].dtype =
      format.target.small == &kFloat4E2M1 ? torch_adapter::kPackedFloat4 : format.target.dtype;
  shapes[1].dtype = at::kFloat8_e8m0fnu;
  return shapes;
}

void validate(const Arguments& args) {
  require_chip_for_small_floats(args);
  not_implemented_with(args, {"bias", "smooth_scale", "weight_assist_matrix"});
  require_one_of(args, "quant_mode", {0, kMx});
  require_one_of(args, "group_list_type", {kCumulativeGroupEnds, kGroupSizes});
  check_indices(args, "group_list", at::kLong);
  const at::ScalarType wide = dtype_argument(args, "dequant_dtype", at::kFloat);
  limit(args, args.integer("dequant_dtype") == 0 || c10::isFloatingType(wide),
        "dequant_dtype should be a floating dtype, but got ", wide);
  const MxFormat format(args, "quant_dtype");
  args.integer("quant_mode") == kMx ? format.validate(args) : format.target.validate(args);
  const Tensors weights = args.tensors("weight");
  require_shape(args, "group_list",
                {weights[0].dim() == 3 ? weights[0].size(0) : std::ssize(weights)});
}

Tensors compute(const Arguments& args) {
  const Shapes shapes = infer(args);
  const at::Tensor x = args.tensor("x");
  const Tensors weights = args.tensors("weight");
  const at::Tensor gated = x.new_zeros({x.size(0), gated_width(args).expect_int()}, at::kFloat);
  std::int64_t first = 0;
  std::int64_t expert = 0;
  for (const std::int64_t rows : group_sizes(args, args.integer("group_list_type"), x.size(0))) {
    const auto own = [&](const Tensors& all) {
      return group_member(all, weights[0].dim() == 3, expert);
    };
    const Tensors halves =
        small_product({args, x.narrow(0, first, rows), "x_dtype"},
                      args.tensor("x_scale").narrow(0, first, rows),
                      {args, own(weights), "weight_dtype"}, own(args.tensors("weight_scale")), {})
            .chunk(2, 1);
    gated.narrow(0, first, rows).copy_(at::silu(halves[0]).mul_(halves[1]));
    first += rows;
    ++expert;
  }
  const MxFormat format(args, "quant_dtype");
  if (args.integer("quant_mode") != kMx) {
    return format.target.round_rows(gated);
  }
  const Tensors mx = format.quantize(gated);
  return {mx[0].view(shapes[0].dtype), mx[1].view(shapes[1].dtype)};
}

}  // namespace foothill::vendor_ops::small_experts
