#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/stack.h>
#include <c10/util/FunctionRef.h>
#include <torch/library.h>

#include <optional>
#include <string_view>

#include "rules/op_info.h"

/// Note [Overrides]
/// Where the card's op has results of other shapes or dtypes than PyTorch's, or takes another
/// route, a function builds it out of other ops. It runs above autograd, so that backward, fake
/// tensors and a compiler's graph all follow from those ops, and sizes may be symbolic in it. It is
/// not called under `--limits off`.
namespace foothill::aten {

using torch::jit::Stack;

/// One call of an op that has an override.
class OverriddenCall {
 public:
  OverriddenCall(const rules::OpInfo& op, c10::ArrayRef<c10::IValue> arguments,
                 c10::function_ref<void(Stack&)> usual)
      : op(op), arguments(arguments), usual_(usual) {}

  const c10::IValue& operator[](std::string_view name) const;
  /// Undefined for None.
  at::Tensor tensor(std::string_view name) const;

  /// The results that the op has without its override, with some arguments replaced.
  Stack usual(std::initializer_list<std::pair<std::string_view, c10::IValue>> replaced = {}) const;

  /// Whether the program made the call and sees its results. If not, it is a step of another op, or
  /// a part of a compiled graph, which expect PyTorch's results.
  static bool is_the_programs();

  /// Refuses the call as `--limits` says. If that returns, the override should step aside.
  void refuse(const std::string& message) const;

  const rules::OpInfo& op;
  const c10::ArrayRef<c10::IValue> arguments;

 private:
  c10::function_ref<void(Stack&)> usual_;
};

/// Gives the results of a call, or nothing to leave the call as it is.
using Override = std::optional<Stack> (*)(const OverriddenCall& call);

/// Registers an override for overloads of aten, with spaces between them. `library` holds aten's
/// npu kernels. Without `kernel`, the op's usual one is PyTorch's: composite, or else the CPU's.
void register_override(torch::Library& library, std::string_view overloads, Override function,
                       const std::optional<c10::BoxedKernel>& kernel = std::nullopt);

/// The same below autograd, for an override that changes only values.
void register_device_override(torch::Library& library, std::string_view overloads,
                              Override function);

}  // namespace foothill::aten
