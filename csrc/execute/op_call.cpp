#include "execute/op_call.h"

#include <utility>

#include "execute/access.h"
#include "execute/dense.h"
#include "execute/shapes_only.h"
#include "rules/fallback.h"
#include "runtime/base/context.h"
#include "runtime/findings/sync_debug.h"
#include "runtime/streams/backlog.h"
#include "runtime/streams/capture.h"
#include "runtime/streams/stream.h"

namespace foothill::execute {

KernelScope::KernelScope()
    : excluded_(c10::autograd_dispatch_keyset_with_ADInplaceOrView |
                c10::autocast_dispatch_keyset) {}

at::Tensor OpCall::argument(std::size_t index, const at::Tensor& tensor, bool written) {
  using rules::Extent;
  if (!tensor.defined()) {
    return tensor;
  }
  const rules::OpInfo::Argument& argument = op_.info.arguments[index];
  const c10::Device device = tensor.device();
  if (checks_limits_) {
    operands_.push_back({.argument = index, .tensor = tensor.unsafeGetTensorImpl()});
  }
  if (device.type() == runtime::kNpu && (device_ < 0 || device_ == device.index())) {
    refuse_unless_dense(tensor.key_set());
    device_ = device.index();
    host_waits_ |= op_.info.host_wait == rules::HostWait::kForMasks && argument.may_be_on_host &&
                   rules::is_mask(tensor);
    at::Tensor alias = aliases_.alias(tensor, written);
    if (argument.extent == Extent::kAll || argument.extent == Extent::kSome) {
      add_access(accesses_, tensor, written,
                 argument.extent == Extent::kAll ? check::Coverage::kAll : check::Coverage::kSome);
    }
    return alias;
  }
  const bool legal = device.is_cpu() && !written && (tensor.dim() == 0 || argument.may_be_on_host);
  if (!legal && !misplaced_) {
    misplaced_ = {.index = index, .device = device};
  }
  uploads_arguments_ |= tensor.dim() > 0;
  return tensor;
}

void OpCall::default_to(c10::Device device) {
  if (device_ < 0) {
    device_ = runtime::checked_device(device.index());
  }
}

void OpCall::validate(c10::ArrayRef<c10::IValue> arguments) {
  const rules::OpInfo& info = op_.info;
  if (const std::optional<Misplaced> misplaced = misplaced_) {
    TORCH_CHECK(false, "Expected all tensors to be on the same device, but got ",
                info.arguments[misplaced->index].name, " is on ", misplaced->device,
                ", different from other tensors on ", stream().device(),
                " (when checking argument in method ", info.name, ")");
  }
  host_waits_ |= info.host_wait == rules::HostWait::kWithoutOutputSize && arguments.back().isNone();
  if (!executor().shares_host_memory()) [[unlikely]] {
    host_waits_ = true;
    if (info.overload != "aten::_local_scalar_dense") {  // It only brings a value to the host.
      rules::announce_fallback(info.name, info.overload);
    }
  }
  if (checks_limits_ && rules::check_limits(info, operands_, arguments)) {
    host_waits_ = true;
  }
  if (uploads_arguments_ || host_waits_) {
    if (runtime::any_is_deferred()) {
      runtime::Capture::refuse_stream_synchronization(
          stream(), c10::str(info.name, " (which makes the host wait, as .item() does)"));
      runtime::backlog::wait_for(stream());
    }
    runtime::announce_synchronization(info.name);
  }
  if (uploads_arguments_) {  // A card would fetch them with a blocking copy.
    runtime::synchronize(stream());
  }
}

void OpCall::submit(c10::function_ref<runtime::NodePtr(const Executor&)> work) {
  const c10::Stream on = stream();
  const auto now = [&](runtime::Accesses& revealed) {
    revealed_ = &revealed;
    work(executor());
  };
  const auto later = [&](runtime::Accesses& revealed) {
    revealed_ = &revealed;
    return work(shapes_only());
  };
  runtime::submit(on, {.name = op_.info.name, .accesses = accesses_, .run = now, .record = later});
  if (host_waits_) {
    runtime::synchronize(on);
  }
}

c10::Stream OpCall::stream() const {
  return runtime::current_stream(device_);
}

at::Tensor OpCall::adopt(at::Tensor result) {
  return aliases_.adopt(std::move(result), stream(), *revealed_);
}

}  // namespace foothill::execute
