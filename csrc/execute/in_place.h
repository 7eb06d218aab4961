#pragma once

#include <c10/util/FunctionRef.h>

#include "execute/executor.h"

namespace foothill::execute {

/// The emulator's executor. An alias has the same bytes as its tensor, and a kernel's results are
/// allocated from the device's cache (Note [Lending]), so nothing is copied.
class InPlace : public Executor {
 public:
  bool shares_host_memory() const override { return true; }
  at::Tensor make_alias(const at::Tensor& tensor, bool may_escape) const override;
  runtime::NodePtr execute(OpCall& call, const std::shared_ptr<const Operator>& op,
                           torch::jit::Stack& stack) const override;
  void convert(const at::Tensor& to, const at::Tensor& from, c10::Stream stream) const override;

  /// Submits an unboxed kernel, followed by `adopt`, which passes its results through
  /// `OpCall::adopt`. The stream must not be in a capture.
  static void submit(OpCall& call, c10::function_ref<void()> kernel,
                     c10::function_ref<void()> adopt);
};

/// Calls `op.compute` on the aliases on top of the stack, with random numbers from the device's
/// generator if it takes any.
void compute_now(const OpCall& call, torch::jit::Stack& stack);

/// Moves the kernel's results, from place `first` of the stack on, to the device.
void adopt_results(OpCall& call, torch::jit::Stack& stack, std::size_t first);

}  // namespace foothill::execute
