#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include "ops/host/call.h"

namespace foothill::ops {

/// Runs the CPU's kernel on a stack of aliases, as a task does, now or in a replay.
void call_cpu_kernel(const Plan& plan, const c10::OperatorHandle& op, torch::jit::Stack& stack,
                     c10::DeviceIndex device, int level);

/// The same for a capture, where nothing may be computed. It leaves results on the stack whose
/// shapes come from the op's meta kernel, and returns the step that will fill them.
runtime::Step record_cpu_kernel(const Plan& plan, const c10::OperatorHandle& op,
                                torch::jit::Stack& stack, HostCall& call, int level);

/// Applies `change` to a tensor, or to each tensor of a list, which is not changed in place.
c10::IValue map_tensors(const c10::IValue& value,
                        c10::function_ref<at::Tensor(const at::Tensor&)> change);

}  // namespace foothill::ops
