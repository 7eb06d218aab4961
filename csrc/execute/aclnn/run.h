#pragma once

#include <ATen/core/function_schema.h>
#include <ATen/core/stack.h>

/// Ops on a real card's own kernels. Both functions return false, with no value changed, for a call
/// that no row of the table takes. That includes most bad calls, so that the CPU's kernel can
/// refuse them in PyTorch's words.
namespace foothill::execute::aclnn {

/// Replaces the arguments on top of the stack with the results, as a boxed kernel does.
bool run(const c10::FunctionSchema& schema, torch::jit::Stack& stack);

/// `to.copy_(from)`, within one card.
bool copy(const at::Tensor& to, const at::Tensor& from);

}  // namespace foothill::execute::aclnn
