#pragma once

#include <ATen/core/stack.h>
#include <c10/util/FunctionRef.h>

#include "rules/op_info.h"

/// Where the CPU's kernel lacks a dtype that the card's takes, or rounds more often in it.
namespace foothill::aten {

/// Whether a call with these arguments may have one that is converted. It is quick.
bool may_convert(const rules::OpInfo& op, c10::ArrayRef<c10::IValue> arguments);

/// Converts the arguments on top of the stack as the op's record says, calls `cpu` or the record's
/// own kernel, and converts its results, and the arguments that it wrote, back. The tensors may be
/// on the meta device.
void call_converted(const rules::OpInfo& op, torch::jit::Stack& stack,
                    c10::function_ref<void(torch::jit::Stack&)> cpu);

}  // namespace foothill::aten
