#include "ops/host/call.h"

#include <utility>

#include "ops/access.h"
#include "ops/host/alias.h"
#include "ops/unsupported.h"
#include "runtime/base/context.h"
#include "runtime/findings/sync_debug.h"
#include "runtime/memory/allocator.h"
#include "runtime/memory/lending.h"
#include "runtime/streams/capture.h"
#include "runtime/streams/stream.h"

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
  if (is_judged_) {
    operands_.push_back({.argument = index, .tensor = tensor.unsafeGetTensorImpl()});
  }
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

void HostCall::prepare() {
  if (const std::optional<Stray> stray = stray_) {
    TORCH_CHECK(false, "Expected all tensors to be on the same device, but got ",
                plan_.arguments[stray->index].name, " is on ", stray->device,
                ", different from other tensors on ", stream().device(),
                " (when checking argument in method ", plan_.name, ")");
  }
  if (!runtime::is_emulated()) [[unlikely]] {
    waits_after_ = true;
    if (plan_.computes) {
      announce_fallback(plan_.name, plan_.overload);
    }
  }
  if (is_judged_ && judge(plan_.rules, operands_)) {
    waits_after_ = true;
  }
  if (uploads_arguments_ || waits_after_) {
    if (runtime::Capture::any()) {
      runtime::Capture::refuse(
          stream(), c10::str(plan_.name, " (which makes the host wait, as .item() does)"));
    }
    runtime::announce_synchronization(plan_.name);
  }
  if (uploads_arguments_) {  // A card would fetch them with a blocking copy.
    runtime::synchronize(stream());
  }
}

void HostCall::run(c10::function_ref<void()> kernel, c10::function_ref<void()> collect,
                   c10::function_ref<runtime::Step()> record) {
  const c10::Stream on = stream();
  const auto perform = [&](runtime::Accesses& revealed, bool lends, const auto& work) {
    revealed_ = &revealed;
    {
      const KernelScope scope;
      const runtime::Lending lending(lends ? std::optional(on) : std::nullopt);
      work();
    }
    frame_.write_back(on, revealed);
    collect();
  };
  const auto now = [&](runtime::Accesses& revealed) {
    const bool in_place = runtime::is_emulated();
    if (!in_place) [[unlikely]] {
      frame_.fetch(on);
    }
    perform(revealed, in_place && plan_.is_built_in, kernel);
  };
  const auto later = [&](runtime::Accesses& revealed) {
    runtime::Step step;
    perform(revealed, /*lends=*/false, [&] { step = record(); });
    return step;
  };
  runtime::submit(on, {.name = plan_.name, .accesses = accesses_, .run = now, .record = later});
  if (waits_after_) {
    runtime::synchronize(on);
  }
}

at::Tensor HostCall::result(at::Tensor tensor) {
  return frame_.adopt(std::move(tensor), stream(), *revealed_);
}

at::Tensor HostCall::allocate_result(const at::Tensor& like) {
  const std::size_t bytes = span_bytes(like);
  at::Tensor tensor =
      rebased(like,
              {c10::Storage::use_byte_size_t{}, bytes, runtime::allocate(bytes, stream()),
               &runtime::allocator(), /*resizable=*/true},
              0);
  add_access(*revealed_, tensor, /*write=*/true);
  return tensor;
}

c10::Stream HostCall::stream() const {
  return runtime::current_stream(device_);
}

}  // namespace foothill::ops
