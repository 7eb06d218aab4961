#pragma once

#include <ATen/core/stack.h>
#include <c10/util/FunctionRef.h>

#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "rules/op_info.h"

namespace foothill::execute {

using torch::jit::Stack;

/// How a call is to be computed. It is settled when the call is made, and holds in each replay.
struct Numerics {
  /// For a matrix product.
  int deterministic_level = 0;
  /// Whether to compute as the card does where the op's record tells how, and not as the CPU does.
  bool as_on_card = false;
};

/// An op as the executors see it: what is known about it, and how it computes on CPU tensors.
/// PyTorch's ops and the vendor's both implement it, and get everything else from `run`.
class Operator {
 public:
  explicit Operator(rules::OpInfo info, bool is_foreign = false)
      : info(std::move(info)), is_foreign(is_foreign) {}
  Operator(const Operator&) = delete;
  Operator& operator=(const Operator&) = delete;
  virtual ~Operator() = default;

  /// Replaces the arguments on top of the stack with the results.
  virtual void compute(Stack& stack, Numerics numerics) const = 0;

  /// The results, without reading a value: only the geometry of its tensors counts. It also gives
  /// `out=` arguments their shapes.
  virtual Stack infer(const Stack& arguments, Numerics numerics) const = 0;

  /// As `infer`, but it changes no argument, and gives nothing if a kernel would have to run.
  virtual std::optional<Stack> infer_without_values(const Stack& arguments,
                                                    Numerics numerics) const {
    return infer(arguments, numerics);
  }

  /// Computes into the new tensors that `infer` promised. The default copies them there.
  virtual void compute_into(Stack& arguments, std::span<const at::Tensor> outputs,
                            Numerics numerics) const;

  const rules::OpInfo info;
  /// Whether the kernel is another library's. It may keep its arguments and what it allocates,
  /// and a card would run it on the CPU too.
  const bool is_foreign;
};

using OperatorPtr = std::shared_ptr<const Operator>;

/// The device kernel of an op: checks the call on top of the stack, submits it to the current
/// stream as one task, and leaves the results in its place.
void run(const OperatorPtr& op, Stack& stack);

/// The numerics of the calling thread's next call of `op`.
Numerics numerics_of(const rules::OpInfo& op);
/// The deterministic level that the calling thread's next call of `op` runs at.
int deterministic_level_of(const rules::OpInfo& op);

/// Applies `change` to a tensor, or to each tensor of a list, which is not changed in place.
c10::IValue map_tensors(const c10::IValue& value,
                        c10::function_ref<at::Tensor(const at::Tensor&)> change);

}  // namespace foothill::execute
