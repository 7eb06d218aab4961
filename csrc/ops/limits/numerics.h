#pragma once

#include <ATen/core/ivalue.h>

#include <array>
#include <span>
#include <string_view>

/// Where the chip gives another result than the CPU, without refusing anything.
namespace foothill::ops {

/// Changes a call's arguments into those that make the CPU compute what the chip does.
using Adjustment = void (*)(std::span<c10::IValue> arguments);

/// The overloads that have one.
inline constexpr auto kAdjustedOverloads =
    std::to_array<std::string_view>({"_to_copy", "gelu", "gelu_", "gelu.out"});

/// Null for an op without one.
Adjustment adjustment_of(std::string_view op);

/// Whether the calling thread's next op gets the chip's numerics.
bool has_chip_numerics();

}  // namespace foothill::ops
