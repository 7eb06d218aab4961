// Source: Ascend/pytorch, torch_npu/csrc/framework/interface/EnvVariables.cpp.

#include "rules/compatible_impl.h"

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <string_view>

namespace foothill::rules {
namespace {

enum class Switch : std::uint8_t { kByVariable, kOff, kOn };

std::atomic<Switch> compatible_impl = Switch::kByVariable;

}  // namespace

bool uses_compatible_impl() {
  const Switch state = compatible_impl;
  return state == Switch::kByVariable ? compatible_impl_variable_is_set() : state == Switch::kOn;
}

void use_compatible_impl(bool on) noexcept {
  compatible_impl = on ? Switch::kOn : Switch::kOff;
}

bool compatible_impl_variable_is_set() {
  const char* const value = std::getenv("TORCH_NPU_USE_COMPATIBLE_IMPL");
  return value != nullptr && std::string_view(value) == "1";
}

}  // namespace foothill::rules
