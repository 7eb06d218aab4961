#pragma once

#include <ATen/core/Tensor.h>

#include "rules/checks.h"

namespace foothill::rules {

/// The mixes of dtypes that the CPU's `_scaled_mm` takes and the card's does not.
/// Source: Ascend/op-plugin, op_plugin/ops/opapi/ScaledMmKernelNpuOpApi.cpp and its V2.
inline std::string float8_product_dtypes(const NamedArguments& call,
                                         const chip::Family& /*family*/) {
  const auto is_e5m2 = [](const c10::IValue& matrix) {
    return matrix.toTensor().scalar_type() == c10::kFloat8_e5m2;
  };
  if (is_e5m2(call.arguments[0]) && is_e5m2(call.arguments[1])) {
    return "Multiplication of two Float8_e5m2 matrices is not supported";
  }
  const c10::ScalarType result =
      call["out_dtype"].toOptional<c10::ScalarType>().value_or(c10::kBFloat16);
  if (const auto bias = call["bias"].toOptional<at::Tensor>(); bias && bias->defined()) {
    if (result == c10::kFloat) {
      return "Bias is not supported when out_dtype is set to Float32";
    }
    if (bias->scalar_type() != result && (result == c10::kHalf || result == c10::kBFloat16)) {
      return c10::str("Bias must be ", result == c10::kHalf ? "Float16" : "BFloat16",
                      " to compute ", result, " output, but got ", bias->scalar_type());
    }
  }
  if (result != c10::kFloat && result != c10::kHalf && result != c10::kBFloat16) {
    return c10::str("out_dtype must be Float32, BFloat16, or Float16, but got ", result);
  }
  return {};
}

}  // namespace foothill::rules
