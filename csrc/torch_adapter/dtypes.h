#pragma once

#include <c10/core/ScalarType.h>

#include "torch_adapter/version.h"

namespace foothill::torch_adapter {

/// Two floats of 4 bits in a byte. Where PyTorch has no such dtype, torch_npu uses uint8.
#if FOOTHILL_TORCH_SINCE(8)
inline constexpr c10::ScalarType kPackedFloat4 = c10::ScalarType::Float4_e2m1fn_x2;
#else
inline constexpr c10::ScalarType kPackedFloat4 = c10::ScalarType::Byte;
#endif

}  // namespace foothill::torch_adapter
