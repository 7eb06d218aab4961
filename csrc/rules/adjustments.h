#pragma once

#include <ATen/core/ivalue.h>

#include <span>

/// Where the card gives another result than the CPU, without refusing anything.
namespace foothill::rules {

/// Changes a call's arguments into those that make the CPU compute what the card does.
using Adjustment = void (*)(std::span<c10::IValue> arguments);

/// `gelu` uses the tanh approximation, whatever it is asked for.
void use_tanh(std::span<c10::IValue> arguments);
/// A cast to float64 gives float32.
void cast_to_float_for_double(std::span<c10::IValue> arguments);

/// Whether the calling thread's next op gives the card's result where that differs from the CPU's.
bool gives_card_results();

}  // namespace foothill::rules
