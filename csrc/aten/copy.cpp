// Copies to, from and between devices.

#include <ATen/MemoryOverlap.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include "aten/register.h"
#include "execute/access.h"
#include "execute/alias.h"
#include "execute/dense.h"
#include "execute/dry/task.h"
#include "execute/executor.h"
#include "execute/staged.h"
#include "rules/formats.h"
#include "rules/limits.h"
#include "runtime/base/context.h"
#include "runtime/findings/limits.h"
#include "runtime/findings/sync_debug.h"
#include "runtime/memory/pinned.h"
#include "runtime/races/tracker.h"
#include "runtime/streams/backlog.h"
#include "runtime/streams/capture.h"
#include "runtime/streams/event.h"
#include "runtime/streams/stream.h"
#include "runtime/streams/submit.h"
#include "torch_adapter/lazy_clone.h"

namespace foothill::aten {
namespace {

bool on_device(const at::Tensor& tensor) {
  return tensor.device().type() == runtime::kNpu;
}

/// Whether copying the bytes copies the values.
bool same_layout(const at::Tensor& to, const at::Tensor& from) {
  return to.dtype() == from.dtype() && to.is_conj() == from.is_conj() &&
         to.is_neg() == from.is_neg() && to.sizes() == from.sizes() &&
         ((to.is_contiguous() && from.is_contiguous()) ||
          (to.strides() == from.strides() && to.is_non_overlapping_and_dense()));
}

void transfer(const at::Tensor& to, const at::Tensor& from, c10::Stream stream) {
  const auto work = [&] {
    if (same_layout(to, from)) {
      execute::copy_bytes(to, from, stream);
    } else {
      execute::executor().convert(to, from, stream);
    }
  };
  runtime::dry::is_on() ? execute::dry::copy(to, from, work) : work();
}

using CopyWork = void (*)(const at::Tensor& to, const at::Tensor& from, c10::Stream stream);

/// Pageable memory is left out: the host has always waited for the copies that touch it.
void submit_copy(const at::Tensor& to, const at::Tensor& from, c10::Stream stream,
                 CopyWork work = transfer) {
  runtime::Accesses accesses;
  const auto declare = [&](const at::Tensor& tensor, bool write) {
    if (on_device(tensor) || runtime::pinned_block(tensor.storage().data()) != nullptr) {
      execute::add_access(accesses, tensor, write);
    }
  };
  declare(from, /*write=*/false);
  // A copy-on-write destination gets its own bytes first.
  to.storage().mutable_data();
  declare(to, /*write=*/true);
  const auto record = [&](runtime::Accesses& /*revealed*/) {
    const auto kept = [](const at::Tensor& tensor) {
      return on_device(tensor)
                 ? execute::by_address(tensor, tensor.device())
                 : execute::rebased(tensor, tensor.storage(), tensor.storage_offset());
    };
    return runtime::make_node(
        [work, to = kept(to), from = kept(from)](c10::Stream on) { work(to, from, on); });
  };
  runtime::submit(stream, {.name = "aten::copy_",
                           .accesses = accesses,
                           .run = [&](runtime::Accesses& /*revealed*/) { work(to, from, stream); },
                           .record = record});
}

void copy_within_device(const at::Tensor& to, const at::Tensor& from) {
  at::assert_no_partial_overlap(to, from);
  if (same_layout(to, from) || !execute::executor().convert_on_card(to, from)) {
    submit_copy(to, from, runtime::current_stream(to.device().index()));
  }
}

/// Runs on the source's stream, between two barriers with the destination's, as on a card.
void copy_between_devices(const at::Tensor& to, const at::Tensor& from) {
  const c10::Stream source = runtime::current_stream(from.device().index());
  const c10::Stream destination = runtime::current_stream(to.device().index());
  runtime::Event(destination).block(source);
  submit_copy(to, from, source);
  runtime::Event(source).block(destination);
}

/// All bits set is a NaN in every floating type but those that have no negative zero.
check::Poison poison_for(at::ScalarType type) {
  if (type == at::kFloat8_e4m3fnuz || type == at::kFloat8_e5m2fnuz) {
    return {.byte = 0x80};
  }
  if (c10::isFloatingType(type) || c10::isComplexType(type)) {
    return {.byte = 0xFF};
  }
  return {.byte = 0xA5, .negate = type == at::kBool};
}

/// The pinned block of a copy that is left to the stream, which may not be reused before it is
/// done.
void* pending_block(const at::Tensor& host, c10::Stream stream) {
  void* block = runtime::pinned_block(host.const_data_ptr());
  runtime::pinned_allocator().record_event(block, block, stream);
  return block;
}

void download(const at::Tensor& to, const at::Tensor& from, c10::Stream stream) {
  runtime::races::download(stream, pending_block(to, stream), execute::footprint(to).run(),
                           poison_for(to.scalar_type()), [&] { transfer(to, from, stream); });
}

/// A download on a blocked stream runs later, but its target is not the host's to read from now on.
void watch_queued_download(const at::Tensor& to, c10::Stream stream) {
  runtime::races::begin_task(stream, "aten::copy_", {});
  runtime::races::download(stream, pending_block(to, stream), execute::footprint(to).run(),
                           poison_for(to.scalar_type()), [] {});
}

void upload(const at::Tensor& to, const at::Tensor& from, c10::Stream stream) {
  const auto from_bytes_at = [&](const void* data) {
    const c10::Storage bytes(c10::Storage::use_byte_size_t{}, execute::span_bytes(from),
                             c10::DataPtr(const_cast<void*>(data), c10::Device(c10::kCPU)));
    transfer(to, execute::rebased(from, bytes, 0), stream);
  };
  runtime::races::upload(stream, pending_block(from, stream), execute::footprint(from).run(),
                         from_bytes_at);
}

void copy_with_host(const at::Tensor& to, const at::Tensor& from, bool non_blocking) {
  const at::Tensor& host = on_device(to) ? from : to;
  const at::Tensor& device = on_device(to) ? to : from;
  const c10::Stream stream = runtime::current_stream(device.device().index());
  // For anything else the vendor goes through a pageable temporary, and so waits.
  // Source: Ascend/pytorch, torch_npu/csrc/aten/ops/op_api/CopyKernelOpApi.cpp.
  if (non_blocking && host.is_contiguous() && host.numel() == to.numel() && to.numel() > 0 &&
      runtime::pinned_block(host.const_data_ptr()) != nullptr) {
    if (!on_device(to) && runtime::backlog::is_blocked(stream) && !runtime::Capture::of(stream)) {
      watch_queued_download(to, stream);
    }
    submit_copy(to, from, stream, on_device(to) ? upload : download);
    return;
  }
  runtime::announce_synchronization("aten::copy_");
  runtime::synchronize(stream);
  submit_copy(to, from, stream);
  runtime::synchronize(stream);
}

/// CANN has no name for the float8 types without a negative zero.
/// Sources: hicann/ops-math math/cast, and Ascend/pytorch#100.
bool can_cast(const chip::Family& family, at::ScalarType type) {
  return !c10::isFloat8Type(type) ||
         (family.has_float8 && (rules::dtype_bit(type) & rules::kAny) != 0);
}

/// Between devices, and to or from the host, the card runs a kernel only to gather or scatter its
/// own side. Source: Ascend/pytorch, torch_npu/csrc/aten/ops/op_api/CopyKernelOpApi.cpp.
void check_copy_limits(const at::Tensor& to, const at::Tensor& from) {
  static const rules::OpInfo op(c10::Dispatcher::singleton().findSchemaOrThrow("aten::copy_", ""));
  rules::Operands operands;
  std::size_t argument = 0;
  for (const at::Tensor* tensor : {&to, &from}) {
    if (to.device() == from.device() || (on_device(*tensor) && !tensor->is_contiguous())) {
      operands.push_back({.argument = argument, .tensor = tensor->unsafeGetTensorImpl()});
    }
    ++argument;
  }
  rules::check_limits(op, operands);
  const chip::Family& family = *runtime::current_chip().family;
  if (to.device() == from.device() && to.dtype() != from.dtype() &&
      !(can_cast(family, to.scalar_type()) && can_cast(family, from.scalar_type()))) {
    runtime::limits::refuse(
        op.name,
        c10::str("NPU function error: call aclnnInplaceCopy failed, error code is 561103\n",
                 "This chip has no cast from ", c10::getDtypeNames(from.scalar_type()).first,
                 " to ", c10::getDtypeNames(to.scalar_type()).first, ". Cast on the CPU."),
        runtime::kAclCallFailed);
  }
  if (family.is_aclnn_only && on_device(to) &&
      (rules::formats::is_internal(*to.unsafeGetTensorImpl()) ||
       rules::formats::is_internal(*from.unsafeGetTensorImpl()))) {
    runtime::limits::refuse(op.name,
                            "The copy_ operator with internal format tensors is not supported on "
                            "Ascend950, only device-to-host copies are supported",
                            runtime::kOpNotSupported);
  } else if (from.is_cpu() && rules::formats::is_internal(*to.unsafeGetTensorImpl())) {
    // It is uploaded plain, and then cast. Source: torch_npu/csrc/aten/common/CopyKernel.cpp.
    rules::refuse_compiled_op_in_capture(op, "Identity", to.device().index());
  }
}

at::Tensor& copy(at::Tensor& self, const at::Tensor& source, bool non_blocking) {
  execute::refuse_unless_dense(self.key_set() | source.key_set());
  TORCH_CHECK(!self._is_zerotensor(),
              "ZeroTensors are immutable. Please materialize the tensor using `.clone()`, if you "
              "want a mutable zero tensor.");
  if (source._is_zerotensor()) {
    return self.zero_();
  }
  for (const at::Tensor* tensor : {&std::as_const(self), &source}) {
    TORCH_CHECK_NOT_IMPLEMENTED(on_device(*tensor) || tensor->is_cpu(),
                                "foothill: cannot copy between npu and ", tensor->device(),
                                ". Go through the CPU.");
    execute::check_bounds(*tensor);
  }
  if (self.is_same(source) || (self.numel() == 0 && self.sizes() == source.sizes())) {
    return self;
  }
  if (rules::checks_limits()) {
    check_copy_limits(self, source);
  }
  if (self.device() == source.device()) {
    copy_within_device(self, source);
  } else if (!on_device(self) || !on_device(source)) {
    copy_with_host(self, source, non_blocking);
    if (runtime::dry::is_on() && self.is_cpu() && runtime::dry::holds_stand_ins(self.storage())) {
      execute::dry::note_read("aten::copy_");
    }
  } else if (execute::executor().shares_host_memory()) {
    copy_between_devices(self, source);
  } else {  // Whether one real card can reach another depends on the machine.
    const at::Tensor relay = execute::staging_tensor(source);
    copy_with_host(relay, source, /*non_blocking=*/false);
    copy_with_host(self, relay, /*non_blocking=*/false);
  }
  return self;
}

}  // namespace

// `copy_` itself, and not `_copy_from`: PyTorch resolves conjugate and negative views on the way
// to the latter by copying them, which would recurse without end.
void register_copies(torch::Library& library) {
  library.impl("copy_", TORCH_FN(copy));
  library.impl("_lazy_clone", TORCH_FN(torch_adapter::lazy_clone));
}

}  // namespace foothill::aten
