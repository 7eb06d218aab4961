#pragma once

#include <c10/core/impl/LocalDispatchKeySet.h>
#include <c10/util/FunctionRef.h>

#include <optional>

#include "ops/host/frame.h"
#include "ops/host/plan.h"
#include "ops/limits/judge.h"
#include "runtime/streams/submit.h"

namespace foothill::ops {

/// Keeps autograd and autocast, the CPU's included, out of a CPU kernel that works on aliases.
class KernelScope {
 public:
  KernelScope();

 private:
  c10::impl::ExcludeDispatchKeyGuard excluded_;
};

/// One op on its way through the CPU's kernel: `argument` for each tensor, `prepare`, and `run`.
class HostCall {
 public:
  explicit HostCall(const Plan& plan)
      : plan_(plan),
        frame_(/*may_escape=*/!plan.is_built_in),
        is_judged_(is_judged()),
        waits_after_(plan.waits == Plan::Waits::kAlways) {}

  /// What the kernel gets for a tensor in argument `index`. The tensor must outlive this call.
  at::Tensor argument(std::size_t index, const at::Tensor& tensor);
  /// Names the device of an op that may have no device tensor to tell it.
  void prefer(c10::Device device);
  /// The host has to wait for this call, though not for every call of the op.
  void wait_for_it() { waits_after_ = true; }

  /// Refuses mixed devices, and what the chip would. Host arguments are safe to read afterwards.
  void prepare();
  runtime::Accesses& accesses() { return accesses_; }

  /// Submits `kernel`, or during a capture `record`, followed by `collect`, which passes each of
  /// their results through `result`.
  void run(c10::function_ref<void()> kernel, c10::function_ref<void()> collect,
           c10::function_ref<runtime::Step()> record = {});
  at::Tensor result(at::Tensor tensor);
  /// For `record`: a new device tensor with the geometry of `like`.
  at::Tensor allocate_result(const at::Tensor& like);

  bool is_alias(const at::Tensor& tensor) const { return frame_.is_alias(tensor); }
  c10::Stream stream() const;

 private:
  struct Stray {
    std::size_t index;
    c10::Device device;
  };

  const Plan& plan_;
  Frame frame_;
  runtime::Accesses accesses_;
  runtime::Accesses* revealed_ = nullptr;
  c10::DeviceIndex device_ = -1;
  std::optional<Stray> stray_;
  bool uploads_arguments_ = false;
  Operands operands_;
  bool is_judged_;
  bool waits_after_;
};

}  // namespace foothill::ops
