#pragma once

#include "vendor_ops/framework/arguments.h"

/// What the 910B and the A3 refuse in a quantized product whose arguments make sense.
namespace foothill::vendor_ops {

/// For `npu_quant_matmul` of integers. `group` is how many of the weight's rows share a scale, or
/// 0.
void limit_quant_matmul(const Arguments& args, at::ScalarType out, std::int64_t group);
void limit_weight_quant_matmul(const Arguments& args);

}  // namespace foothill::vendor_ops
