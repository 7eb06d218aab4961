#pragma once

#include <ATen/core/boxing/BoxedKernel.h>
#include <ATen/core/stack.h>

#include <optional>

#include "rules/check_depth.h"

namespace foothill::aten {

/// Calls the kernel that one of Foothill's stands in front of.
void call_hidden_kernel(const c10::OperatorHandle& op, c10::DispatchKey hidden,
                        torch::jit::Stack& stack);

/// The key of the op's composite kernel, if it has one.
std::optional<c10::DispatchKey> composite_key(const c10::OperatorHandle& op);

/// A kernel that checks a call, and then runs PyTorch's composite kernel at the given depth.
c10::BoxedKernel checking_kernel(c10::DispatchKey composite, rules::CheckDepth inside);

/// Puts kernels in front of PyTorch's composite ones, to check them against the chip's limits. They
/// cost time on every call, so call this only when limits are enforced, after `install`. Later
/// calls do nothing.
void register_composite_limits();

}  // namespace foothill::aten
