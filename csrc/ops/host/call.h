#pragma once

#include <c10/core/impl/LocalDispatchKeySet.h>
#include <c10/util/FunctionRef.h>

#include <optional>

#include "ops/host/frame.h"
#include "ops/host/plan.h"

namespace foothill::ops {

/// Keeps autograd and autocast, the CPU's included, out of a CPU kernel that works on aliases.
class KernelScope {
 public:
  KernelScope();

 private:
  c10::impl::ExcludeDispatchKeyGuard excluded_;
};

/// One op on its way through the CPU's kernel: `argument` for each tensor, then `run`, whose
/// kernel passes each result through `result`.
class HostCall {
 public:
  explicit HostCall(const Plan& plan) : plan_(plan), frame_(/*may_escape=*/!plan.is_aten) {}

  /// What the kernel gets for a tensor in argument `index`. The tensor must outlive this call.
  at::Tensor argument(std::size_t index, const at::Tensor& tensor);
  /// Names the device of an op that may have no device tensor to tell it.
  void prefer(c10::Device device);
  c10::DeviceIndex device() const;

  /// Refuses mixed devices, or submits `kernel` followed by `collect`.
  void run(c10::function_ref<void()> kernel, c10::function_ref<void()> collect);
  /// For `collect` to call.
  at::Tensor result(at::Tensor tensor);

 private:
  struct Stray {
    std::size_t index;
    c10::Device device;
  };

  const Plan& plan_;
  Frame frame_;
  c10::DeviceIndex device_ = -1;
  std::optional<Stray> stray_;
};

}  // namespace foothill::ops
