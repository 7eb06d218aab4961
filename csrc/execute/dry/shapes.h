#pragma once

#include <cstdint>

#include "execute/operator.h"

namespace foothill::execute::dry {

using Values = c10::ArrayRef<c10::IValue>;

/// The results of a call as meta tensors, if they can be known without computing it.
struct Inference {
  enum class Outcome : std::uint8_t { kKnown, kNoMetaKernel, kFailed };

  Outcome outcome = Outcome::kFailed;
  // NOLINTNEXTLINE(readability-redundant-member-init): GCC warns of an omitted field without one.
  Stack results = {};
};

/// A meta kernel is often written in Python, and costs a hundred times what the rest of a call
/// does. Layers and steps repeat their shapes, so its answers are kept. With `must_succeed`, its
/// error is thrown.
Inference infer(const Operator& op, Values arguments, bool must_succeed);

/// Whether the shape of the call's results depends on the values of some arguments. If so, those.
std::vector<at::Tensor> tensors_that_decide_the_shape(const rules::OpInfo& op, Values arguments);

/// Calls `visit` for a tensor, or for each tensor of a list, unless it is undefined.
void for_each_tensor(const c10::IValue& value, c10::function_ref<void(const at::Tensor&)> visit);

}  // namespace foothill::execute::dry
