#include "vendor_ops/matmul/quant_matmul_limits.h"

#include "rules/formats.h"
#include "vendor_ops/framework/checks.h"
#include "vendor_ops/matmul/operands.h"
#include "vendor_ops/matmul/product.h"

namespace foothill::vendor_ops {
namespace {

/// Source: hicann/ops-nn, matmul/quant_batch_matmul_v4, aclnn_quant_matmul_v5.cpp.
void limit_int8_times_int4(const Arguments& args, std::int64_t group) {
  constexpr std::int64_t kGroup = 256;
  constexpr std::int64_t kDeepest = 29576;
  const at::Tensor x = args.tensor("x1");
  const at::Tensor tokens = args.tensor("pertoken_scale");
  limit(args, x.dim() == 2, "The dimension of x1 should be 2. Actual x1 dimension: ", x.dim());
  limit(args, x.size(-1) <= kDeepest, "the k-dim must in [1, 29576], which is ", x.size(-1));
  limit(args, tokens.defined() && !args["offset"].isNone(),
        "In A8W4_Int mode, x1Scale and yOffset do not support nullptr. Pass pertoken_scale and "
        "offset.");
  limit_dtype(args, "scale", {at::kUInt64, at::kLong});
  limit(args, group == 0 || group == kGroup,
        "A8W4 [int8/4] pergroup only support groupSize equal to 256.");
  limit(args, group == 0 || x.size(-1) % kGroup == 0, "the k dim must be align to 256, which is ",
        x.size(-1));
  limit(args, !tokens.defined() || tokens.dim() == args.tensor("scale").dim(),
        "In A8W4 [int8/4] mode, the dimension of x1Scale should equal to that of x2Scale. With "
        "groups, pertoken_scale is [m, 1], and without them [m].");
}

/// Sources: hicann/ops-nn, matmul/quant_batch_matmul_v3: quant_matmul_checker.cpp, and for a weight
/// in NZ aclnn_quant_matmul_v4.cpp.
void limit_quant_matmul_scales(const Arguments& args, at::ScalarType out) {
  const at::Tensor x = args.tensor("x1");
  const at::Tensor weight = args.tensor("x2");
  const at::Tensor scale = args.tensor("scale");
  limit(args, scale.dim() == 1 || (scale.dim() == weight.dim() && rules::formats::is_nz(weight)),
        "the shape dim of x2Scale(scale) must be 1D, but its shape is ", scale.sizes());
  const at::Tensor tokens = args.tensor("pertoken_scale");
  if (!tokens.defined()) {
    limit(args, args["offset"].isNone() || out == at::kChar || x.scalar_type() != at::kChar,
          "Offset only exists when out dtype is INT8, actual dtype is ", out);
    return;
  }
  limit(args, tokens.dim() == 1 && tokens.size(0) == x.size(-2),
        "the shape of x1Scale(pertokenScale) must be [", x.size(-2), "], but it is ",
        tokens.sizes(), ". Flatten x1 to a matrix, and pertoken_scale to a vector.");
  limit(args, scale.scalar_type() != at::kLong,
        "With pertoken_scale, the dtype of x2Scale(scale) must be FLOAT or BFLOAT16, not a packed "
        "one.");
}

/// Source of this and the rest: hicann/ops-nn, aclnn_weight_quant_batch_matmul_v2.cpp.
void limit_antiquant_scale(const Arguments& args) {
  const at::Tensor weight = args.tensor("weight");
  const at::Tensor scale = args.tensor("antiquant_scale");
  const at::Tensor offset = args.tensor("antiquant_offset");
  limit(args,
        scale.dim() == 1 ||
            (scale.dim() == 2 && (scale.size(0) == 1 || args.integer("antiquant_group_size") > 0)),
        "antiquantScale shape must be [1], [n] or [1, n] without group size, but it is ",
        scale.sizes());
  limit(args, !offset.defined() || offset.sizes() == scale.sizes(),
        "The ViewShape of antiquant offset must same with scale, which is ", scale.sizes());
  // Beside a transposed weight they are taken as transposed too, unseen.
  limit(args,
        weight.stride(-2) == 1 ||
            (scale.is_contiguous() && (!offset.defined() || offset.is_contiguous())),
        "only support antiquantScale and antiquantOffset tensors that are contiguous, unless the "
        "weight is transposed.");
  limit(args,
        scale.is_floating_point() ||
            (args.tensor("x").scalar_type() == at::kHalf && weight.scalar_type() == at::kChar),
        "x's dtype must be DT_FLOAT16 and weight's DT_INT8 when antiquantScale's dtype is "
        "DT_UINT64/DT_INT64");
}

void limit_int4_weight_in_nz(const Arguments& args) {
  constexpr std::string_view kWhen = "when weight's dtype is [int4] and its format [FRACTAL_NZ], ";
  const at::Tensor weight = args.tensor("weight");
  const std::int64_t group = args.integer("antiquant_group_size");
  limit(args, operands::is_transposed(weight) == (group == 0), kWhen,
        "weight should be transposed if antiquantGroupSize is 0, and only then.");
  if (group == 0) {
    return;
  }
  limit(args, group == 64 || group == 128, kWhen, "antiquantGroupSize should be 128 or 64");
  limit(args, weight.size(-2) % group == 0 && operands::inner_size(weight) % 64 == 0, kWhen,
        "k should be an integer multiple of antiquantGroupSize, and n of 64");
}

}  // namespace

void limit_quant_matmul(const Arguments& args, at::ScalarType out, std::int64_t group) {
  if (!has_910b_limits()) {
    return;
  }
  const at::Tensor x = args.tensor("x1");
  const at::Tensor weight = args.tensor("x2");
  // Source: quant_matmul_checker.cpp.
  limit(args, x.numel() > 0 && weight.numel() > 0,
        "x1 and x2 can not be empty, but their shapes are ", x.sizes(), " and ", weight.sizes());
  if (weight.scalar_type() == at::kInt) {
    limit(args, weight.dim() == 2, "x2 should be 2-d in a4w4/a8w4, but is ", weight.dim(), '.');
    limit(args, out == at::kHalf || out == at::kBFloat16,
          "Output dtype should be FLOAT16 or BFLOAT16 for a weight in int4, actual dtype is ", out);
  }
  if (x.scalar_type() != weight.scalar_type()) {
    if (!rules::formats::is_nz(weight)) {
      limit_int8_times_int4(args, group);
    }
    return;
  }
  limit_quant_matmul_scales(args, out);
  // Source: quant_batch_matmul_v3_tiling.cpp, which lifts this for int8 with a scale for each
  // token.
  if (x.scalar_type() != at::kChar || args["pertoken_scale"].isNone()) {
    const std::int64_t left = operands::inner_size(x);
    const std::int64_t right = operands::inner_size(weight);
    limit(args, left <= operands::kLongestInnerAxis && right <= operands::kLongestInnerAxis,
          "x1 last dim or x2 last dim is larger than 65535, x1 is ", left, ", x2 is ", right,
          ". That is the axis that is contiguous in memory.");
  }
}

void limit_weight_quant_matmul(const Arguments& args) {
  if (!has_910b_limits()) {
    return;
  }
  for (const std::string_view name : {"x", "weight"}) {
    const at::Tensor matrix = args.tensor(name);
    limit(args, matrix.dim() == 2, name, "'s dim should be in range [2, 2]. actual is [",
          matrix.dim(), "].");
    limit(args, matrix.numel() > 0, "m,k,n shouldn't be smaller than 1, but ", name, " has shape ",
          matrix.sizes());
    limit(args, matrix.is_contiguous() || operands::is_transposed(matrix), "only support ", name,
          " tensor is contiguous or transpose last two dims.");
  }
  const at::Tensor weight = args.tensor("weight");
  const std::int64_t depth = args.tensor("x").size(-1);
  const std::int64_t columns = unpacked_columns(weight).expect_int();
  limit(args, depth <= operands::kLongestInnerAxis && columns <= operands::kLongestInnerAxis,
        "k,n shouldn't be larger than 65535, actual k is ", depth, ", n is ", columns, '.');
  limit_antiquant_scale(args);
  if (weight.scalar_type() == at::kInt && rules::formats::is_nz(weight)) {
    limit_int4_weight_in_nz(args);
  }
}

}  // namespace foothill::vendor_ops
