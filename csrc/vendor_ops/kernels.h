#pragma once

#include <ATen/core/boxing/BoxedKernel.h>

#include "vendor_ops/definition.h"

namespace foothill::vendor_ops {

// The definition must live for ever.
c10::BoxedKernel device_kernel(const Definition& definition);
c10::BoxedKernel meta_kernel(const Definition& definition);
c10::BoxedKernel autograd_kernel(const Derivative& derivative);

/// The arguments of the call on top of the stack.
inline std::span<c10::IValue> top(Stack& stack, const c10::FunctionSchema& schema) {
  return std::span(stack).last(schema.arguments().size());
}

/// Ends that call.
inline void finish(Stack& stack, const c10::FunctionSchema& schema, Stack results) {
  torch::jit::drop(stack, schema.arguments().size());
  stack.insert(stack.end(), std::make_move_iterator(results.begin()),
               std::make_move_iterator(results.end()));
}

}  // namespace foothill::vendor_ops
