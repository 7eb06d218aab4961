#include "ops/host/staging.h"

#include <c10/core/CPUAllocator.h>

#include "ops/aclnn/run.h"
#include "ops/host/alias.h"
#include "ops/host/call.h"
#include "runtime/base/context.h"
#include "runtime/streams/stream.h"

namespace foothill::ops {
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

}  // namespace

void copy_bytes(const at::TensorBase& to, const at::TensorBase& from, c10::Stream stream) {
  using driver::CopyKind;
  const CopyKind kind = to.is_cpu()     ? CopyKind::kDeviceToHost
                        : from.is_cpu() ? CopyKind::kHostToDevice
                                        : CopyKind::kDeviceToDevice;
  runtime::driver().copy(runtime::handle(stream), to.mutable_data_ptr(), from.const_data_ptr(),
                         span_bytes(to), kind);
}

c10::Storage staging_storage(const c10::StorageImpl& device_storage) {
  return cpu_storage(device_storage.nbytes(), device_storage.resizable());
}

at::Tensor staging_tensor(const at::TensorBase& tensor) {
  return rebased(tensor, cpu_storage(span_bytes(tensor), /*resizable=*/false), 0);
}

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

}  // namespace foothill::ops
