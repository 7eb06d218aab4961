// Source: Ascend/op-plugin, op_plugin/ops/opapi: ScaledMmKernelNpuOpApi.cpp,
// ScaledGroupMmKernelNpuOpApi.cpp, and the V2 of each.

#include "rules/float8_product.h"

#include <ATen/core/Tensor.h>

namespace foothill::rules {
namespace {

using at::Tensor;

/// Keeps the message of the first condition that does not hold.
struct FirstFailure {
  template <typename... Parts>
  bool unless(bool holds, const Parts&... parts) {
    if (!holds && message.empty()) {
      message = c10::str(parts...);
    }
    return holds;
  }

  std::string message;
};

bool is_v2(const NamedArguments& call) {
  return call["scale_a"].isList();
}

bool is_float8(const Tensor& matrix) {
  return matrix.scalar_type() == c10::kFloat8_e4m3fn || matrix.scalar_type() == c10::kFloat8_e5m2;
}

bool is_scale(const Tensor& scale) {
  return scale.scalar_type() == c10::kFloat || scale.scalar_type() == c10::kFloat8_e8m0fnu;
}

c10::ScalarType result_dtype(const NamedArguments& call) {
  return call["out_dtype"].toOptional<c10::ScalarType>().value_or(c10::kBFloat16);
}

void check_bias(FirstFailure& fail, const Tensor& bias, const Tensor& b, c10::ScalarType result) {
  const c10::ScalarType type = bias.scalar_type();
  fail.unless(bias.sym_numel() == b.sym_size(1), "Bias must be size ", b.sym_size(1), " but got ",
              bias.sym_numel());
  fail.unless(result != c10::kFloat, "Bias is not supported when out_dtype is set to Float32");
  fail.unless(type == c10::kBFloat16 || type == c10::kHalf,
              "Bias must be BFloat16 or Half, but got ", type);
  fail.unless(type == result || (result != c10::kHalf && result != c10::kBFloat16), "Bias must be ",
              result == c10::kHalf ? "Float16" : "BFloat16", " to compute ", result,
              " output, but got ", type);
}

void check_grouped_scale(FirstFailure& fail, const char* name, const Tensor& scale,
                         std::int64_t most_dims_for_mx) {
  fail.unless(is_scale(scale), name, " must be float32 or float8_e8m0fnu, but got ", scale.dtype());
  if (scale.scalar_type() == c10::kFloat) {
    fail.unless(scale.dim() == 1 || scale.dim() == 2, name,
                " dimension must be 1D or 2D for fp8, actual dimension: ", scale.dim());
  } else {
    fail.unless(2 <= scale.dim() && scale.dim() <= most_dims_for_mx, name, " dimension must be ",
                most_dims_for_mx == 3 ? "2D or 3D" : "2D/3D/4D",
                " for mx, actual dimension: ", scale.dim());
  }
}

/// For float32 scales, and a stack of weights.
void check_row_scales(FirstFailure& fail, const Tensor& a, const Tensor& b, const Tensor& scale_a,
                      const Tensor& scale_b) {
  fail.unless(scale_a.dim() == a.dim() - 1, "scale_a must be ", a.dim() - 1, "D for ", a.dim(),
              "D mat_a", a.dim() == 2 ? " (KC mode)" : "", ", but got ", scale_a.dim(), "D");
  fail.unless(scale_a.sym_size(0) == a.sym_size(0), "scale_a size[0] must equal ", a.sym_size(0));
  if (fail.unless(scale_b.dim() == 2, "scale_b must be 2 for 2D mat_b, but got ", scale_b.dim(),
                  "D")) {
    fail.unless(scale_b.sym_stride(1) == 1, "scale_b must be contiguous in last dim");
    fail.unless(scale_b.sym_size(0) == b.sym_size(0),
                "scale_b size[0] must equal mat_b batch dim (G)");
    fail.unless(scale_b.sym_size(1) == b.sym_size(2), "scale_b size[1] must equal mat_b N dim");
  }
}

void check_grouped_options(FirstFailure& fail, const NamedArguments& call, bool needs_offsets) {
  const bool has_bias = first_tensor(call["bias"]).defined();
  if (is_v2(call)) {
    fail.unless(!has_bias, "NPU _scaled_grouped_mm_v2 does not support bias parameter");
  } else {
    fail.unless(!has_bias, "NPU _scaled_grouped_mm does not support bias yet");
    fail.unless(!first_tensor(call["scale_result"]).defined(),
                "NPU _scaled_grouped_mm does not support scale_result yet");
  }
  const Tensor offsets = first_tensor(call["offs"]);
  fail.unless(offsets.defined() == needs_offsets, "offsets required when using 2D input tensor");
  if (offsets.defined()) {
    fail.unless(offsets.dim() == 1, "offsets tensor must be 1D");
    fail.unless(offsets.scalar_type() == c10::kInt, "offsets data type must be int32");
  }
  fail.unless(result_dtype(call) == c10::kBFloat16,
              is_v2(call) ? "NPU _scaled_grouped_mm_v2" : "_scaled_grouped_mm on NPU",
              " only supports BF16 output type");
}

}  // namespace

Tensor first_tensor(const c10::IValue& argument) {
  if (argument.isList()) {
    return argument.toListRef().empty() ? Tensor() : argument.toListRef()[0].toTensor();
  }
  return argument.isTensor() ? argument.toTensor() : Tensor();
}

std::string float8_product(const NamedArguments& call, const chip::Family& /*family*/) {
  FirstFailure fail;
  const Tensor a = call["self"].toTensor();
  const Tensor b = call["mat2"].toTensor();
  for (const auto& [name, matrix] : {std::pair("mat_a", a), std::pair("mat_b", b)}) {
    fail.unless(is_float8(matrix), name,
                " must be float8 type (Float8_e4m3fn or Float8_e5m2), but got ", matrix.dtype());
    fail.unless(matrix.dim() == 2, name, " must be a matrix, please check ", name, " dim num.");
  }
  fail.unless(a.scalar_type() != c10::kFloat8_e5m2 || b.scalar_type() != c10::kFloat8_e5m2,
              "Multiplication of two Float8_e5m2 matrices is not supported");
  if (!fail.message.empty()) {
    return fail.message;
  }
  fail.unless(a.sym_size(1) == b.sym_size(0), "mat_a and mat_b shapes cannot be multiplied (",
              a.sym_size(0), "x", a.sym_size(1), " and ", b.sym_size(0), "x", b.sym_size(1), ")");
  for (const char* name : {"scale_a", "scale_b"}) {
    if (const Tensor scale = first_tensor(call[name]);
        fail.unless(scale.defined(), name, " must not be empty")) {
      fail.unless(is_scale(scale), name, " must be float32 or float8_e8m0 type, but got ",
                  scale.dtype());
    }
  }
  const c10::ScalarType result = result_dtype(call);
  if (const Tensor bias = first_tensor(call["bias"]); bias.defined()) {
    check_bias(fail, bias, b, result);
  }
  fail.unless(is_v2(call) || !first_tensor(call["scale_result"]).defined(),
              "scale_result is not supported currently, as output float8 type is not enabled.");
  fail.unless(result == c10::kFloat || result == c10::kHalf || result == c10::kBFloat16,
              "out_dtype must be Float32, BFloat16, or Float16, but got ", result);
  if (is_v2(call)) {
    const std::size_t axes = call["contraction_dim"].toListRef().size();
    fail.unless(axes == 0 || axes == 2, "contraction_dim must have exactly 2 elements");
  }
  return fail.message;
}

std::string grouped_float8_product(const NamedArguments& call, const chip::Family& /*family*/) {
  FirstFailure fail;
  const Tensor a = call["self"].toTensor();
  const Tensor b = call["mat2"].toTensor();
  const Tensor scale_a = first_tensor(call["scale_a"]);
  const Tensor scale_b = first_tensor(call["scale_b"]);
  if (is_v2(call) && !(is_float8(a) && is_float8(b) && scale_a.defined() && scale_b.defined())) {
    return "failed to find valid scaled gemm implementation";
  }
  for (const auto& [name, rank] : {std::pair("mat_a", a.dim()), std::pair("mat_b", b.dim())}) {
    fail.unless(rank == 2 || rank == 3,
                is_v2(call)
                    ? c10::str("Input tensor ", name, " must be 2D or 3D, received ", rank, "D")
                    : c10::str(name, " dimension must be 2D or 3D, actual dimension: ", rank));
  }
  check_grouped_scale(fail, "scale_a", scale_a, 3);
  check_grouped_scale(fail, "scale_b", scale_b, 4);
  if (!fail.message.empty()) {
    return fail.message;
  }
  if (scale_a.scalar_type() == c10::kFloat && scale_b.scalar_type() == c10::kFloat &&
      b.dim() == 3) {
    check_row_scales(fail, a, b, scale_a, scale_b);
  }
  fail.unless(a.sym_size(-1) == b.sym_size(-2),
              "contraction dimension mismatch between mat_a and mat_b");
  if (is_v2(call)) {
    fail.unless(a.sym_size(-1) % 16 == 0,
                "mat_a trailing dimension must be multiple of 16, current shape: ", a.sym_sizes());
    fail.unless(b.sym_size(-1) % 16 == 0,
                "mat_b dimensions must be multiple of 16, current shape: ", b.sym_sizes());
  }
  check_grouped_options(fail, call, /*needs_offsets=*/a.dim() == 2 || b.dim() == 2);
  fail.unless(b.dim() == 3 && (a.dim() == 2 || b.sym_size(0) != 1),
              "K_SPLIT (group_type=2) is not supported yet. This occurs when mat_b is 2D or mat_b "
              "has only 1 weight shared by multiple groups.");
  return fail.message;
}

}  // namespace foothill::rules
