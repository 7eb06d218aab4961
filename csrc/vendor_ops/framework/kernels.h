#pragma once

#include <ATen/core/boxing/BoxedKernel.h>

#include "vendor_ops/framework/registry.h"

/// The boxed kernels that are made from a definition. Each keeps a reference to its argument.
namespace foothill::vendor_ops {

/// Refuses None for a required argument, and passes the call on.
c10::BoxedKernel none_check_kernel(const RegisteredOp& op);
c10::BoxedKernel device_kernel(const RegisteredOp& op);
c10::BoxedKernel meta_kernel(const RegisteredOp& op);
/// Calls the definition's `composite`, or the inner op of Note [Returned arguments].
c10::BoxedKernel composite_kernel(const RegisteredOp& op);
c10::BoxedKernel formula_kernel(const RegisteredOp& op);
c10::BoxedKernel autograd_kernel(const Derivative& derivative);

/// Throws if an argument that the schema requires is None.
void refuse_none(const Arguments& args);
/// The limits that every op has: the chip must have the op, and bfloat16 if that is used.
void limit_to_chip(const Definition& definition, const Arguments& args);

/// Whether the op takes its results as one list, `out=[a, b]`, which is how torch_npu registers an
/// `.out` overload with several.
inline bool returns_out_list(const c10::FunctionSchema& schema) {
  return schema.overload_name() == "out" && schema.arguments().back().name() == "out" &&
         schema.returns().size() > 1;
}

/// The arguments of the call on top of the stack.
inline std::span<c10::IValue> arguments_on(Stack& stack, const c10::FunctionSchema& schema) {
  return std::span(stack).last(schema.arguments().size());
}

/// Replaces those arguments with the call's results.
inline void return_results(Stack& stack, const c10::FunctionSchema& schema, Stack results) {
  torch::jit::drop(stack, schema.arguments().size());
  stack.insert(stack.end(), std::make_move_iterator(results.begin()),
               std::make_move_iterator(results.end()));
}

}  // namespace foothill::vendor_ops
