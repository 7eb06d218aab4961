#pragma once

#include <string>
#include <string_view>

/// The codes with which torch_npu ends its errors.
/// Source: Ascend/pytorch, torch_npu/csrc/core/npu/NPUException.cpp.
namespace foothill::runtime {

/// Empty for an error that has no code.
using ErrorCode = std::string_view;

inline constexpr ErrorCode kFeatureNotSupported = "ERR00007 PTA feature not supported";
inline constexpr ErrorCode kAclCallFailed = "ERR00100 PTA call acl api failed";
inline constexpr ErrorCode kInvalidParameter = "ERR01001 OPS invalid parameter";
inline constexpr ErrorCode kOpNotSupported = "ERR01007 OPS feature not supported";
inline constexpr ErrorCode kCollectiveNotSupported = "ERR02007 DIST feature not supported";

/// A newline, and then the time, the process, its card, its rank and the code. Nothing under
/// TORCH_NPU_COMPACT_ERROR_OUTPUT=1.
std::string closing_line(ErrorCode code);

}  // namespace foothill::runtime
