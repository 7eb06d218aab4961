#pragma once

#include <cstdint>
#include <optional>

#include "chip/family.h"

/// The vendor's switches that choose a kernel. Until a program sets one, it has the chip's default.
/// Source: Ascend/pytorch, torch_npu/csrc/framework/interface/EnvVariables.cpp.
namespace foothill::rules::settings {

/// `set_compile_mode(jit_compile=...)`.
bool compiles_just_in_time(const chip::Family& family) noexcept;
/// The same, for the current chip.
bool compiles_just_in_time();
void set_compiles_just_in_time(bool on) noexcept;

/// `torch.npu.config.allow_internal_format`.
bool allows_internal_formats(const chip::Family& family) noexcept;
void allow_internal_formats(bool allowed) noexcept;

/// How much precision a product may give up: CANN's `cubeMathType`.
enum class CubeMath : std::int8_t { kKeepDtype, kAllowLessPrecision, kUseFloat16, kUseHf32 };

CubeMath cube_math(const chip::Family& family) noexcept;
bool allows_float32_as_float16(const chip::Family& family) noexcept;
/// From `ACL_PRECISION_MODE`, `matmul.allow_hf32`, and `matmul.cube_math_type`, which wins.
void set_precision(std::optional<bool> allow_float16, bool allow_hf32,
                   std::optional<std::int8_t> chosen) noexcept;

}  // namespace foothill::rules::settings
