#include "rules/settings.h"

#include <atomic>

#include "runtime/base/context.h"

namespace foothill::rules::settings {
namespace {

using Switch = std::atomic<std::optional<bool>>;

Switch just_in_time;
Switch internal_formats;
Switch float32_as_float16;
std::atomic<bool> hf32 = false;
std::atomic<std::optional<std::int8_t>> chosen_cube_math;

bool read(const Switch& setting, bool otherwise) {
  return setting.load(std::memory_order_relaxed).value_or(otherwise);
}

}  // namespace

bool compiles_just_in_time(const chip::Family& family) noexcept {
  return read(just_in_time, family.uses_graph_compiler) && !family.is_aclnn_only;
}

bool compiles_just_in_time() {
  return compiles_just_in_time(*runtime::current_chip().family);
}

void set_compiles_just_in_time(bool on) noexcept {
  just_in_time = on;
}

bool allows_internal_formats(const chip::Family& family) noexcept {
  return read(internal_formats, family.uses_internal_formats) && !family.is_aclnn_only;
}

void allow_internal_formats(bool allowed) noexcept {
  internal_formats = allowed;
}

// Source: Ascend/pytorch, torch_npu/csrc/framework/utils/CalcuOpUtil.cpp.
CubeMath cube_math(const chip::Family& family) noexcept {
  if (const std::optional<std::int8_t> chosen = chosen_cube_math) {
    return static_cast<CubeMath>(*chosen);
  }
  if (read(float32_as_float16, family.uses_graph_compiler)) {
    return hf32 ? CubeMath::kAllowLessPrecision : CubeMath::kUseFloat16;
  }
  return hf32 ? CubeMath::kUseHf32 : CubeMath::kKeepDtype;
}

bool allows_float32_as_float16(const chip::Family& family) noexcept {
  const CubeMath math = cube_math(family);
  return math == CubeMath::kAllowLessPrecision || math == CubeMath::kUseFloat16;
}

void set_precision(std::optional<bool> allow_float16, bool allow_hf32,
                   std::optional<std::int8_t> chosen) noexcept {
  float32_as_float16 = allow_float16;
  hf32 = allow_hf32;
  chosen_cube_math = chosen;
}

}  // namespace foothill::rules::settings
