#include "execute/staged.h"

#include <ATen/ops/copy_native.h>
#include <c10/core/CPUAllocator.h>

#include "execute/aclnn/run.h"
#include "execute/alias.h"
#include "execute/in_place.h"
#include "execute/op_call.h"
#include "rules/fallback.h"
#include "runtime/base/context.h"
#include "runtime/base/immortal.h"
#include "runtime/memory/allocator.h"
#include "runtime/streams/stream.h"

namespace foothill::execute {
namespace {

c10::Storage cpu_storage(std::size_t bytes, bool resizable) {
  return {c10::Storage::use_byte_size_t{}, static_cast<std::int64_t>(bytes), c10::GetCPUAllocator(),
          resizable};
}

/// A type that the card's copy kernel takes, and that keeps the bits of any type of its size.
at::ScalarType carrier_of(std::size_t itemsize) {
  for (const at::ScalarType type : {at::kByte, at::kShort, at::kInt, at::kLong}) {
    if (c10::elementSize(type) == itemsize) {
      return type;
    }
  }
  return at::kComplexDouble;
}

/// The tensor's bits, without the dimensions that only repeat them.
at::Tensor distinct_bits(const at::Tensor& tensor) {
  at::DimVector sizes;
  at::DimVector strides;
  for (std::int64_t dim = 0; dim < tensor.dim(); ++dim) {
    if (tensor.size(dim) > 1 && tensor.stride(dim) > 0) {
      sizes.push_back(tensor.size(dim));
      strides.push_back(tensor.stride(dim));
    }
  }
  at::Tensor bits = at::detail::make_tensor<c10::TensorImpl>(
      c10::Storage(tensor.storage()),
      c10::DispatchKeySet(tensor.is_cpu() ? c10::DispatchKey::CPU : c10::DispatchKey::PrivateUse1),
      c10::scalarTypeToTypeMeta(carrier_of(tensor.itemsize())));
  bits.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides, tensor.storage_offset());
  return bits;
}

void scatter(const at::Tensor& to, const at::Tensor& packed) {
  // It declines more dimensions than the kernel takes.
  if (!aclnn::copy(to, packed)) {
    for (std::int64_t index = 0; index < to.size(0); ++index) {
      scatter(to.select(0, index), packed.select(0, index));
    }
  }
}

/// Gives a device tensor the values of a CPU tensor with its layout, on the current stream. The
/// gaps between its elements are not written: another thread may be using them.
void upload_elements(const at::Tensor& to, const at::Tensor& from, c10::Stream stream) {
  if (to.numel() == 0) {
    return;
  }
  const KernelScope scope;
  const at::Tensor target = distinct_bits(to);
  if (target.is_non_overlapping_and_dense()) {
    copy_bytes(to, from, stream);
    return;
  }
  const at::Tensor packed = distinct_bits(from).contiguous();
  const at::Tensor on_card = target.new_empty(packed.sizes());
  copy_bytes(on_card, packed, stream);
  scatter(target, on_card);
}

void send_back(AliasSet& aliases, const AliasSet::Entry& entry, c10::Stream stream) {
  c10::StorageImpl& device = *entry.tensor->unsafe_storage().unsafeGetStorageImpl();
  if (entry.storage.nbytes() > device.nbytes()) {
    runtime::resize_storage(device, entry.storage.nbytes());
  }
  aliases.copy_metadata(entry, stream);
  upload_elements(entry.device_tensor(), entry.alias, stream);
}

class Staged final : public Executor {
 public:
  bool shares_host_memory() const override { return false; }

  bool run_on_card(const c10::FunctionSchema& schema, Stack& stack) const override {
    return aclnn::run(schema, stack);
  }

  /// Only the pages that are written cost memory.
  at::Tensor make_alias(const at::Tensor& tensor, bool /*may_escape*/) const override {
    const c10::Storage& device = tensor.storage();
    return rebased(tensor, cpu_storage(device.nbytes(), device.resizable()),
                   tensor.storage_offset());
  }

  runtime::NodePtr execute(OpCall& call, const OperatorPtr& op, Stack& stack) const override {
    const std::size_t first = stack.size() - op->info.arguments.size();
    const c10::Stream stream = call.stream();
    for (const AliasSet::Entry& entry : call.aliases().entries()) {
      copy_bytes(entry.alias, entry.device_tensor(), stream);
    }
    {
      const KernelScope scope;
      compute_now(call, stack);
    }
    for (const AliasSet::Entry& entry : call.aliases().entries()) {
      if (entry.written) {
        send_back(call.aliases(), entry, stream);
      }
    }
    adopt_results(call, stack, first);
    return nullptr;
  }

  void convert(const at::Tensor& to, const at::Tensor& from, c10::Stream stream) const override {
    const KernelScope scope;
    at::Tensor host_to = to.is_cpu() ? to : staging_tensor(to);
    const at::Tensor host_from = from.is_cpu() ? from : staging_tensor(from);
    // The stream may have yet to read or write a side that is pinned.
    runtime::driver().synchronize(runtime::handle(stream));
    if (!from.is_cpu()) {
      copy_bytes(host_from, from, stream);
    }
    at::native::copy_(host_to, host_from);
    if (!to.is_cpu()) {
      upload_elements(to, host_to, stream);
    }
  }

  bool convert_on_card(const at::Tensor& to, const at::Tensor& from) const override {
    const bool done = aclnn::copy(to, from);
    if (!done) {
      rules::announce_fallback("aten::copy_", "aten::copy_");
    }
    return done;
  }
};

}  // namespace

const Executor& staged() {
  static const auto& instance = runtime::immortal<Staged>();
  return instance;
}

void copy_bytes(const at::TensorBase& to, const at::TensorBase& from, c10::Stream stream) {
  using driver::CopyKind;
  const CopyKind kind = to.is_cpu()     ? CopyKind::kDeviceToHost
                        : from.is_cpu() ? CopyKind::kHostToDevice
                                        : CopyKind::kDeviceToDevice;
  runtime::driver().copy(runtime::handle(stream), to.mutable_data_ptr(), from.const_data_ptr(),
                         span_bytes(to), kind);
}

at::Tensor staging_tensor(const at::TensorBase& tensor) {
  return rebased(tensor, cpu_storage(span_bytes(tensor), /*resizable=*/false), 0);
}

}  // namespace foothill::execute
