#pragma once

#include <span>

#include "rules/checks.h"

/// Where PyTorch's meta kernel describes CUDA's results, and the CPU's kernel gives others.
namespace foothill::rules {

/// Turns the results of a meta kernel into those of the CPU's.
using MetaCorrection = void (*)(const NamedArguments& call, std::span<c10::IValue> results);

/// A norm's statistics have the dtype of its parameters, and outside training they are empty.
void statistics_as_on_cpu(const NamedArguments& call, std::span<c10::IValue> results);

}  // namespace foothill::rules
