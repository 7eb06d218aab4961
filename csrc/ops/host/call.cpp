#include "ops/host/call.h"

#include <utility>

#include "ops/unsupported.h"
#include "runtime/context.h"
#include "runtime/memory/lending.h"
#include "runtime/stream.h"
#include "runtime/submit.h"

namespace foothill::ops {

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
    return frame_.alias(tensor, argument.written);
  }
  const bool legal =
      device.is_cpu() && !argument.written && (tensor.dim() == 0 || argument.may_be_on_host);
  if (!legal && !stray_) {
    stray_ = {.index = index, .device = device};
  }
  return tensor;
}

void HostCall::prefer(c10::Device device) {
  if (device_ < 0) {
    device_ = runtime::checked_device(device.index());
  }
}

c10::DeviceIndex HostCall::device() const {
  return device_ < 0 ? runtime::current_device() : device_;
}

void HostCall::run(c10::function_ref<void()> kernel, c10::function_ref<void()> collect) {
  const c10::Stream stream = runtime::current_stream(device());
  TORCH_CHECK(!stray_, "Expected all tensors to be on the same device, but got ",
              plan_.arguments[stray_->index].name, " is on ", stray_->device,
              ", different from other tensors on ", stream.device(),
              " (when checking argument in method ", plan_.name, ")");
  TORCH_CHECK_NOT_IMPLEMENTED(runtime::driver().host_addressable(), "foothill: ", plan_.name,
                              " needs device memory that the host can address, as the emulator's");
  runtime::submit(stream, {.name = plan_.name, .run = [&] {
                             {
                               const KernelScope scope;
                               const runtime::Lending lending(plan_.is_aten ? std::optional(stream)
                                                                            : std::nullopt);
                               kernel();
                             }
                             frame_.write_back(stream);
                             collect();
                           }});
}

at::Tensor HostCall::result(at::Tensor tensor) {
  return frame_.adopt(std::move(tensor), runtime::current_stream(device()));
}

}  // namespace foothill::ops
