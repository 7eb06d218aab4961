#pragma once

#include <ATen/core/stack.h>
#include <c10/util/FunctionRef.h>

#include "rules/op_info.h"

namespace foothill::aten {

/// Runs the matrix product on top of the stack as a card does in float16 and bfloat16: in float32,
/// rounded once. Most CPUs are also many times faster that way. Operands are widened a tile at a
/// time, so that a large weight needs no second copy.
///
/// It calls `on_cpu` where the CPU's own kernel is as exact, and faster. It returns false, with
/// nothing changed, for a call in other dtypes, and for one that is empty or invalid.
bool run_half_matmul(const rules::OpInfo& op, torch::jit::Stack& stack,
                     c10::function_ref<void(torch::jit::Stack&)> on_cpu);

}  // namespace foothill::aten
