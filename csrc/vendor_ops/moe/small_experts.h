#pragma once

#include "vendor_ops/framework/definition.h"

/// `npu_grouped_matmul_swiglu_quant_v2` for floats of 8 or 4 bits, which only the Ascend 950 has.
namespace foothill::vendor_ops::small_experts {

bool applies(const Arguments& args);
Shapes infer(const Arguments& args);
void validate(const Arguments& args);
Tensors compute(const Arguments& args);

}  // namespace foothill::vendor_ops::small_experts
