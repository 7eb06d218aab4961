// Sources: Ascend/op-plugin, op_plugin/ops/opapi/QuantMatmulKernelNpuOpApi.cpp,
// WeightQuantBatchMatmulV2KernelNpuOpApi.cpp and TransQuantParamKernelNpuOpApi.cpp; hicann/ops-nn,
// aclnn_quant_matmul_v4.cpp.

#include <ATen/ExpandUtils.h>
#include <ATen/ceil_div.h>
#include <c10/util/accumulate.h>

#include "vendor_ops/framework/checks.h"
#include "vendor_ops/matmul/product.h"
#include "vendor_ops/matmul/quant_matmul_limits.h"
#include "vendor_ops/matmul/small_operand.h"
#include "vendor_ops/quant/quantization.h"

namespace foothill::vendor_ops {
namespace {

Shape batched_product_shape(const Arguments& args, const at::Tensor& x, const at::Tensor& weight,
                            at::ScalarType dtype) {
  require(args, x.dim() >= 2 && weight.dim() >= 2,
          "both operands should have at least two dimensions, but their shapes are ", x.sym_sizes(),
          " and ", weight.sym_sizes());
  Shape shape(at::infer_size_symint(x.sym_sizes().slice(0, x.dim() - 2),
                                    weight.sym_sizes().slice(0, weight.dim() - 2)),
              dtype);
  const SmallOperand right(args, weight, "x2_dtype");
  shape.sizes.push_back(SmallOperand(args, x, "x1_dtype").size(-2));
  shape.sizes.push_back(right.is_small() ? right.size(-1) : unpacked_columns(weight));
  return shape;
}

void require_matching_depth(const Arguments& args, const at::Tensor& x, const at::Tensor& weight) {
  require(args, Product{.x = x, .weight = weight}.has_matching_depth(),
          "The k of x and weight should be equal, but their shapes are ", x.sizes(), " and ",
          weight.sizes());
}

at::ScalarType quant_matmul_dtype(const Arguments& args) {
  return dtype_argument(args, "output_dtype", at::kChar);
}

/// For int8 times int4, `offset` is what `Product` calls the bias.
bool is_a8w4(const Arguments& args) {
  return args.tensor("x1").scalar_type() == at::kChar &&
         args.tensor("x2").scalar_type() == at::kInt;
}

/// How many of the weight's rows share a row of `scale`, or 0 for all.
std::int64_t rows_in_a_scale_group(const Arguments& args) {
  const std::vector<std::int64_t> sizes = args.integers("group_sizes");
  require(args, sizes.empty() || sizes.size() == 3,
          "group_sizes only support input with three elements, but got ", sizes.size());
  not_implemented_if(args, !sizes.empty() && (sizes[0] > 1 || sizes[1] > 1),
                     "scales for blocks of rows or columns");
  return sizes.empty() ? 0 : sizes[2];
}

void limit_quant_matmul_dtypes(const Arguments& args) {
  const at::ScalarType out = quant_matmul_dtype(args);
  const at::ScalarType scale = args.tensor("scale").scalar_type();
  const at::ScalarType bias = args["bias"].isNone() ? at::kInt : args.tensor("bias").scalar_type();
  const bool by_token = !args["pertoken_scale"].isNone();
  limit_dtype(args, "scale", {at::kUInt64, at::kBFloat16, at::kLong, at::kFloat});
  limit_dtype(args, "pertoken_scale", {at::kFloat});
  limit_dtype(args, "offset", {at::kFloat});
  limit_dtype(args, "bias", {at::kInt, at::kBFloat16, at::kHalf, at::kFloat});
  limit(args, out == at::kChar || out == at::kHalf || out == at::kBFloat16 || out == at::kInt,
        "output_dtype should be int8, float16, bfloat16 or int32, but got ", out);
  limit(args, !by_token || out == at::kHalf || out == at::kBFloat16,
        "When pertokenScaleOptional is not nullptr, out dtype should be FLOAT16 or BFLOAT16");
  limit(args, scale != at::kBFloat16 || out == at::kBFloat16 || out == at::kInt,
        "When scale dtype is BFLOAT16, out dtype should be BFLOAT16 or INT32");
  limit(args,
        c10::isFloatingType(scale) || is_a8w4(args) || (out != at::kBFloat16 && out != at::kInt),
        "When the dtype of out is BFLOAT16 or INT32, scale dtype should be FLOAT or BFLOAT16");
  limit(args, bias != at::kBFloat16 || out == at::kBFloat16,
        "When bias dtype is BFLOAT16, out dtype should be BFLOAT16");
  limit(args, bias != at::kHalf || (by_token && out == at::kHalf),
        "When bias dtype is FLOAT16, pertoken_scale is needed and out dtype should be FLOAT16");
  limit(args, bias != at::kFloat || by_token || out == at::kBFloat16,
        "When pertokenScaleOptional is nullptr and bias dtype is FLOAT, out dtype should be "
        "BFLOAT16");
}

SmallOperand small_operand(const Arguments& args, const std::string& name) {
  return {args, args.tensor(name), name + "_dtype"};
}

bool has_small_floats(const Arguments& args) {
  return small_operand(args, "x1").is_small() && small_operand(args, "x2").is_small();
}

void validate_small_matmul(const Arguments& args) {
  require_chip_for_small_floats(args);
  not_implemented_with(args, {"offset", "y_scale"});
  const at::ScalarType out = quant_matmul_dtype(args);
  not_implemented_if(args, out != at::kFloat && out != at::kHalf && out != at::kBFloat16,
                     "a quantized result for floats of 8 or 4 bits");
  require(args, small_operand(args, "x1").size(-1) == small_operand(args, "x2").size(-2),
          "The k of x and weight should be equal, but their shapes are ", args.tensor("x1").sizes(),
          " and ", args.tensor("x2").sizes());
}

void validate_quant_matmul(Arguments& args) {
  if (has_small_floats(args)) {
    validate_small_matmul(args);
    return;
  }
  const at::Tensor x = args.tensor("x1");
  const at::Tensor weight = args.tensor("x2");
  refuse_small_floats(args, {x, weight},
                      {"x1_dtype", "x2_dtype", "pertoken_scale_dtype", "scale_dtype"});
  not_implemented_with(args, {"y_scale"});

  require_dtype(args, "x1", {at::kChar, at::kInt});
  require_dtype(args, "x2", {x.scalar_type(), at::kInt});
  require_matching_depth(args, x, weight);
  const std::int64_t columns = unpacked_columns(weight).expect_int();
  if (const std::int64_t group = rows_in_a_scale_group(args); group > 0) {
    const std::int64_t depth = x.size(-1) * (x.scalar_type() == at::kInt ? 8 : 1);
    require_shape(args, "scale", {at::ceil_div(depth, group), columns});
    not_implemented_if(args, !is_a8w4(args) && !args["offset"].isNone(),
                       "an offset for each group");
  } else {
    require_numel(args, "scale", {1, columns});
  }
  require_numel(args, "offset", {1, columns});
  require(args, !is_a8w4(args) || args["bias"].isNone(),
          "int8 times int4 takes offset, and no bias");
  require_numel(args, "pertoken_scale",
                {x.size(-2), c10::multiply_integers(x.sizes().slice(0, x.dim() - 1))});
  if (const at::Tensor bias = args.tensor("bias"); bias.defined() && bias.dim() != 3) {
    require_shape(args, "bias", {columns});
  }
  limit_quant_matmul_dtypes(args);
  limit_quant_matmul(args, quant_matmul_dtype(args), rows_in_a_scale_group(args));
}

/// Adds the offset that a packed scale holds, and rounds.
at::Tensor requantized(const at::Tensor& scaled, const at::Tensor& packed_scale) {
  return kInt8Target.round(scaled.add_(unpacked_offset(packed_scale).flatten()));
}

Tensors quant_matmul(const Arguments& args) {
  if (has_small_floats(args)) {
    return {small_product(small_operand(args, "x1"), args.tensor("pertoken_scale"),
                          small_operand(args, "x2"), args.tensor("scale"), args.tensor("bias"))};
  }
  const at::ScalarType dtype = quant_matmul_dtype(args);
  at::Tensor scale = args.tensor("scale");
  // Note [Packed scales]: for these dtypes torch_npu packs the scale, which keeps 19 of its bits.
  if (scale.is_floating_point() &&
      (dtype == at::kChar || (dtype == at::kHalf && args["pertoken_scale"].isNone()))) {
    scale = pack_scale(scale, args.tensor("offset"), /*rounds=*/false);
  }
  const at::Tensor result = Product{.x = args.tensor("x1"),
                                    .weight = args.tensor("x2"),
                                    .bias = args.tensor(is_a8w4(args) ? "offset" : "bias"),
                                    .scale = scale,
                                    .token_scale = args.tensor("pertoken_scale"),
                                    .group_size = rows_in_a_scale_group(args)}
                                .compute(args, dtype);
  return {dtype == at::kChar ? requantized(result, scale) : result};
}

void validate_weight_quant_matmul(Arguments& args) {
  const at::Tensor x = args.tensor("x");
  const at::Tensor weight = args.tensor("weight");
  const at::Tensor scale = args.tensor("antiquant_scale");
  refuse_small_floats(args, {weight}, {"weight_dtype"});
  check_halves(args, "x");
  require_dtype(args, "weight", {at::kChar, at::kInt});
  require_matching_depth(args, x, weight);
  const std::int64_t group = args.integer("antiquant_group_size");
  require(args, group == 0 || (group >= 32 && group < x.size(-1) && group % 32 == 0),
          "antiquant_group_size can be either 0 or a multiple of 32 within the range 32 to "
          "weight_k_dim - 1.");
  require(args, !args["quant_scale"].isNone() || args["quant_offset"].isNone(),
          "quant_offset cannot exist in isolation from quant_scale");
  require_one_of(args, "inner_precise", {0, 1});
  const std::int64_t columns = unpacked_columns(weight).expect_int();
  if (group == 0) {
    require_numel(args, "antiquant_scale", {1, columns});
  } else {
    require_shape(args, "antiquant_scale", {at::ceil_div(x.size(-1), group), columns});
  }
  require_numel(args, "antiquant_offset", {scale.numel()});
  require_numel(args, "quant_scale", {1, columns});
  require_numel(args, "quant_offset", {1, columns});
  require_numel(args, "bias", {columns});
  limit_dtype(args, "antiquant_scale", {x.scalar_type(), at::kLong, at::kUInt64});
  limit_dtype(args, "antiquant_offset", {scale.is_floating_point() ? x.scalar_type() : at::kInt});
  limit_dtype(args, "bias", {x.scalar_type() == at::kHalf ? at::kHalf : at::kFloat});
  limit_weight_quant_matmul(args);
}

Tensors weight_quant_matmul(const Arguments& args) {
  const at::Tensor result = Product{.x = args.tensor("x"),
                                    .weight = args.tensor("weight"),
                                    .bias = args.tensor("bias"),
                                    .scale = args.tensor("antiquant_scale"),
                                    .weight_offset = args.tensor("antiquant_offset"),
                                    .group_size = args.integer("antiquant_group_size")}
                                .compute(args, at::kFloat);
  at::Tensor scale = args.tensor("quant_scale");
  if (!scale.defined()) {
    return {result};
  }
  if (scale.is_floating_point()) {
    scale = pack_scale(scale, args.tensor("quant_offset"), /*rounds=*/false);
  }
  return {requantized(result.mul_(unpacked_scale(scale).flatten()), scale)};
}

Shapes infer_trans_quant_param(const Arguments& args) {
  const at::Tensor scale = args.tensor("scale");
  const at::Tensor offset = args.tensor("offset");
  return {Shape(offset.defined() ? at::infer_size_symint(scale.sym_sizes(), offset.sym_sizes())
                                 : scale.sym_sizes().vec(),
                at::kLong)};
}

void validate_trans_quant_param(Arguments& args) {
  require_one_of(args, "round_mode", {0, 1});
  require_dtype(args, "scale", {at::kFloat});
  require_dtype(args, "offset", {at::kFloat});
  // Source: hicann/ops-nn, aclnn_trans_quant_param_v2.cpp.
  const at::Tensor scale = args.tensor("scale");
  const bool is_row = scale.dim() == 1 || (scale.dim() == 2 && scale.size(0) == 1);
  limit(args, is_row || !has_910b_limits(),
        "shape of scale only support (n, ) and (1, n), but current is ", scale.sizes());
}

void define_quant_matmul() {
  define({
      .schema = "npu_quant_matmul(Tensor x1, Tensor x2, Tensor scale, *, Tensor? offset=None, "
                "Tensor? pertoken_scale=None, Tensor? bias=None, int? output_dtype=None, "
                "int? x1_dtype=None, int? x2_dtype=None, int? pertoken_scale_dtype=None, "
                "int? scale_dtype=None, int[]? group_sizes=None, Tensor? y_scale=None) -> Tensor",
      .doc = "`(x1 @ x2)·scale·pertoken_scale`, for int8 or packed int4. An int32 `bias` is added "
             "before the scales, and a float one after.",
      .chips = a2_and_later_or_310p(),
      .infer = [](const Arguments& args) -> Shapes {
        return {batched_product_shape(args, args.tensor("x1"), args.tensor("x2"),
                                      quant_matmul_dtype(args))};
      },
      .validate = validate_quant_matmul,
      .compute = quant_matmul,
  });
  define({
      .schema = "npu_weight_quant_batchmatmul(Tensor x, Tensor weight, Tensor antiquant_scale, "
                "Tensor? antiquant_offset=None, Tensor? quant_scale=None, "
                "Tensor? quant_offset=None, Tensor? bias=None, int antiquant_group_size=0, "
                "int inner_precise=0, int? weight_dtype=None) -> Tensor",
      .doc = "`x @ ((weight + antiquant_offset)·antiquant_scale) + bias`, for a weight in int8 or "
             "packed int4. With `quant_scale` the result is int8.",
      .chips = a2_and_later_or_310p(),
      .infer = [](const Arguments& args) -> Shapes {
        const at::Tensor x = args.tensor("x");
        return {batched_product_shape(args, x, args.tensor("weight"),
                                      args["quant_scale"].isNone() ? x.scalar_type() : at::kChar)};
      },
      .validate = validate_weight_quant_matmul,
      .compute = weight_quant_matmul,
  });
  define({
      .schema = "npu_trans_quant_param(Tensor scale, Tensor? offset=None, int? round_mode=0) "
                "-> Tensor",
      .doc = "Each scale's first 19 bits and its offset in one int64, which the quantized products "
             "take.",
      .chips = a2_and_later_or_310p(),
      .infer = infer_trans_quant_param,
      .validate = validate_trans_quant_param,
      .compute = [](const Arguments& args) -> Tensors {
        return {pack_scale(args.tensor("scale"), args.tensor("offset"),
                           args.integer("round_mode") == 1)};
      },
  });
}

const Registration kQuantMatmul(define_quant_matmul);

}  // namespace
}  // namespace foothill::vendor_ops
