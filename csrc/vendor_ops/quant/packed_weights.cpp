// Sources: Ascend/op-plugin, op_plugin/ops/opapi/ConvertWeightToINT4PackKernelNpuOpApi.cpp, and
// docs/zh/custom_APIs/torch_npu/torch_npu-npu_anti_quant.md.

#include "vendor_ops/framework/checks.h"
#include "vendor_ops/quant/quantization.h"

namespace foothill::vendor_ops {
namespace {

void validate_int4_pack(Arguments& args) {
  const at::Tensor weight = args.tensor("weight");
  require(args, weight.dim() == 2 || weight.dim() == 3,
          "weight shape only support dim num 2/3, but it is ", weight.dim());
  not_implemented_if(args, weight.scalar_type() == at::kFloat, "packing floats of 4 bits");
  require_dtype(args, "weight", {at::kInt});
  limit(args, weight.is_contiguous(), "weight should be contiguous");
}

Shapes infer_anti_quant(const Arguments& args) {
  const at::Tensor x = args.tensor("x");
  require(args, x.dim() > 0, "x should have at least one dimension");
  require(args, args.integer("dst_dtype") >= 0,
          "Input dst_type must be valid, but got UNKNOWN_SCALAR");
  Shape shape(x.sym_sizes(), dtype_argument(args, "dst_dtype", at::kHalf));
  shape.sizes.back() *= x.scalar_type() == at::kInt ? 8 : 1;
  return {shape};
}

void validate_anti_quant(Arguments& args) {
  require_dtype(args, "x", {at::kChar, at::kInt});
  require(args,
          args["src_dtype"].isNone() ||
              QuantTarget::named(args, "src_dtype").dtype == args.tensor("x").scalar_type(),
          "src_dtype should be int8 for x in int8, and quint4x2 for x in int32");
  const Shape shape = infer_anti_quant(args)[0];
  require_rank(args, "scale", 1);
  require_numel(args, "scale", {1, shape.sizes.back().expect_int()});
  require_shape(args, "offset", args.tensor("scale").sizes());
  limit_dtype(args, "scale", {at::kFloat, at::kBFloat16});
  limit(args, shape.dtype == at::kHalf || shape.dtype == at::kBFloat16,
        "dst_dtype should be float16 or bfloat16, but got ", shape.dtype);
}

Tensors anti_quant(const Arguments& args) {
  const at::Tensor x = args.tensor("x");
  const at::Tensor values = (x.scalar_type() == at::kInt ? unpack_int4(x) : x).to(at::kFloat);
  if (const at::Tensor offset = args.tensor("offset"); offset.defined()) {
    values.add_(offset);
  }
  return {values.mul_(args.tensor("scale"))};
}

void define_packed_weights() {
  define({
      .schema = "npu_convert_weight_to_int4pack(Tensor weight, int inner_k_tiles=0) -> Tensor",
      .doc = "Eight integers from -8 to 7 in each int32, along the last axis.",
      .infer = [](const Arguments& args) -> Shapes {
        return {kInt4Target.shape(args, args.tensor("weight").sym_sizes())};
      },
      .validate = validate_int4_pack,
      .compute = [](const Arguments& args) -> Tensors {
        return {pack_int4(args.tensor("weight"))};
      },
  });
  define({
      .schema = "npu_anti_quant(Tensor x, Tensor scale, *, Tensor? offset=None, "
                "int? dst_dtype=None, int? src_dtype=None) -> Tensor",
      .doc = "`(x + offset)·scale`, for int8 or packed int4.",
      .chips = a2_and_later_or_310p(),
      .infer = infer_anti_quant,
      .validate = validate_anti_quant,
      .compute = anti_quant,
  });
}

const Registration kPackedWeights(define_packed_weights);

}  // namespace
}  // namespace foothill::vendor_ops
