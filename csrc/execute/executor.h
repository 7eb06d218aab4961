#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/function_schema.h>
#include <ATen/core/stack.h>

#include <memory>

#include "runtime/streams/task.h"

namespace foothill::execute {

class OpCall;
class Operator;

/// How the kernel of a task gets at device memory, and when it runs. There are four ways:
///
/// - in place (in_place.h): device memory is host memory, and the CPU's kernel works on it;
/// - staged (staged.h): a real card runs its own kernel, or the CPU's works on copies;
/// - by shapes only (shapes_only.h): results are allocated, and the work is left for later;
/// - dry (dry/executor.h): in place for small tensors, and for large ones not at all.
class Executor {
 public:
  Executor() = default;
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  virtual ~Executor() = default;

  /// Whether kernels work on the device's own bytes. If not, running a CPU kernel is a fallback,
  /// and one card cannot reach another's memory.
  virtual bool shares_host_memory() const = 0;

  /// Runs the call on top of the stack with one of the card's own kernels, if it has one.
  virtual bool run_on_card(const c10::FunctionSchema& /*schema*/,
                           torch::jit::Stack& /*stack*/) const {
    return false;
  }

  /// The CPU tensor that a kernel gets for a device tensor. With `may_escape`, it stays valid if
  /// the kernel keeps it.
  virtual at::Tensor make_alias(const at::Tensor& tensor, bool may_escape) const = 0;

  /// As part of the call's task, replaces the aliases on top of the stack with results on the
  /// device. Returns the work that is still to be done to fill them, or null.
  virtual runtime::NodePtr execute(OpCall& call, const std::shared_ptr<const Operator>& op,
                                   torch::jit::Stack& stack) const = 0;

  /// As part of a task, copies between tensors that differ in dtype or layout. Either may be on
  /// the host.
  virtual void convert(const at::Tensor& to, const at::Tensor& from, c10::Stream stream) const = 0;
  /// Submits such a copy within one card, if the card has a kernel of its own for it.
  virtual bool convert_on_card(const at::Tensor& /*to*/, const at::Tensor& /*from*/) const {
    return false;
  }
};

/// The executor for work that runs now. It is chosen once, and asking initialises the device.
const Executor& executor();

}  // namespace foothill::execute
