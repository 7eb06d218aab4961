#include "ops/host/call.h"

#include <utility>

#include "ops/access.h"
#include "ops/unsupported.h"
#include "runtime/context.h"
#include "runtime/memory/lending.h"
#include "runtime/stream.h"
#include "runtime/sync_debug.h"

namespace foothill::ops {

using Extent = Plan::Argument::Extent;

KernelScope::KernelScope()
    : excluded_(c10::autograd_dispatch_keyset_with_ADInplaceOrView |
                c10::autocast_dispatch_keyset) {}

at::Tensor HostCall::argument(std::size_t index, const at::Tensor& tensor) {
  if (!tensor.defined()) {
    return tensor;
  }
  const Plan::Argument& argument = plan_.arguments[index];
  const c10::Device device = tensor.device();
  if (device.type() == runtime::kNpu && (device_ < 0 || device_ == device.index())) {
    refuse_unless_dense(tensor.key_set());
    device_ = device.index();
    waits_after_ |=
        plan_.waits == Plan::Waits::kForMasks && argument.may_be_on_host && is_mask(tensor);
    at::Tensor alias = frame_.alias(tensor, argument.written);
    if (argument.extent == Extent::kAll || argument.extent == Extent::kSome) {
      add_access(accesses_, tensor, argument.written,
                 argument.extent == Extent::kAll ? check::Coverage::kAll : check::Coverage::kSome);
    }
    return alias;
  }
  const bool legal =
      device.is_cpu() && !argument.written && (tensor.dim() == 0 || argument.may_be_on_host);
  if (!legal && !stray_) {
    stray_ = {.index = index, .device = device};
  }
  uploads_arguments_ |= tensor.dim() > 0;
  return tensor;
}

void HostCall::prefer(c10::Device device) {
  if (device_ < 0) {
    device_ = runtime::checked_device(device.index());
  }
}

c10::Stream HostCall::prepare() {
  if (const std::optional<Stray> stray = stray_) {
    TORCH_CHECK(false, "Expected all tensors to be on the same device, but got ",
                plan_.arguments[stray->index].name, " is on ", stray->device,
                ", different from other tensors on ", stream().device(),
                " (when checking argument in method ", plan_.name, ")");
  }
  TORCH_CHECK_NOT_IMPLEMENTED(runtime::driver().host_addressable(), "foothill: ", plan_.name,
                              " needs device memory that the host can address, as the emulator's");
  if (uploads_arguments_ || waits_after_) {
    runtime::announce_synchronization();
  }
  if (uploads_arguments_) {  // A card would fetch them with a blocking copy.
    runtime::synchronize(stream());
  }
  return stream();
}

void HostCall::run(c10::function_ref<void()> kernel, c10::function_ref<void()> collect) {
  const c10::Stream on = stream();
  const auto work = [&](runtime::Accesses& revealed) {
    {
      const KernelScope scope;
      const runtime::Lending lending(plan_.is_aten ? std::optional(on) : std::nullopt);
      kernel();
    }
    frame_.write_back(on, revealed);
    revealed_ = &revealed;
    collect();
  };
  runtime::submit(on, {.name = plan_.name, .accesses = accesses_, .run = work});
  if (waits_after_) {
    runtime::synchronize(on);
  }
}

at::Tensor HostCall::result(at::Tensor tensor) {
  return frame_.adopt(std::move(tensor), stream(), *revealed_);
}

c10::Stream HostCall::stream() const {
  return runtime::current_stream(device_);
}

}  // namespace foothill::ops
