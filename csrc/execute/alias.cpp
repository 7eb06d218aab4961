#include "execute/alias.h"

#include <c10/core/CPUAllocator.h>

#include <utility>

#include "torch_adapter/python_object.h"

namespace foothill::execute {
namespace {

void drop_storage(void* storage) {
  c10::raw::intrusive_ptr::decref(static_cast<c10::StorageImpl*>(storage));
}

}  // namespace

std::size_t span_bytes(const at::TensorBase& tensor) {
  if (tensor.numel() == 0) {
    return 0;
  }
  const c10::IntArrayRef sizes = tensor.sizes();
  const c10::IntArrayRef strides = tensor.strides();
  std::int64_t elements = 1;
  for (std::size_t dim = 0; dim < sizes.size(); ++dim) {
    elements += (sizes[dim] - 1) * strides[dim];
  }
  return elements * tensor.itemsize();
}

void check_bounds(const at::TensorBase& tensor) {
  const std::size_t span = span_bytes(tensor);
  const std::size_t end = (tensor.storage_offset() * tensor.itemsize()) + span;
  const std::size_t available = tensor.storage().nbytes();
  TORCH_CHECK(span == 0 || end <= available, "foothill: a tensor of shape ", tensor.sizes(),
              " needs ", end, " bytes of storage and is out of bounds for storage of size ",
              available, ". Was the storage resized or freed while the tensor was still in use?");
}

c10::Storage host_storage(c10::StorageImpl& device_storage, bool owning) {
  // A copy-on-write storage gets its own bytes here, since a schema may hide a write.
  void* const data = device_storage.mutable_data();
  c10::DataPtr pointer(data, c10::Device(c10::kCPU));
  if (owning) {
    c10::raw::intrusive_ptr::incref(&device_storage);
    pointer = {data, &device_storage, drop_storage, c10::Device(c10::kCPU)};
  }
  return {c10::Storage::use_byte_size_t{}, device_storage.nbytes(), std::move(pointer),
          c10::GetCPUAllocator(), device_storage.resizable()};
}

at::Tensor rebased(const at::TensorBase& tensor, c10::Storage storage, std::int64_t offset) {
  const c10::DispatchKey key =
      storage.device_type() == c10::kCPU ? c10::DispatchKey::CPU : c10::DispatchKey::PrivateUse1;
  at::Tensor result = at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage), c10::DispatchKeySet(key), tensor.dtype());
  copy_geometry(*tensor.unsafeGetTensorImpl(), *result.unsafeGetTensorImpl(), offset);
  return result;
}

at::Tensor by_address(const at::TensorBase& tensor, c10::Device device) {
  const c10::Storage& storage = tensor.storage();
  return rebased(tensor,
                 {c10::Storage::use_byte_size_t{}, storage.nbytes(),
                  c10::DataPtr(storage.mutable_data(), device)},
                 tensor.storage_offset());
}

bool is_unique(const at::TensorBase& tensor) {
  const c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  const c10::Storage& storage = impl.unsafe_storage();
  return tensor.use_count() == 1 && storage.use_count() == 1 && impl.autograd_meta() == nullptr &&
         !torch_adapter::has_python_object(*impl.pyobj_slot()) &&
         !torch_adapter::has_python_object(*storage.unsafeGetStorageImpl()->pyobj_slot());
}

void copy_geometry(const c10::TensorImpl& from, c10::TensorImpl& to, std::int64_t offset) {
  if (to.sizes() != from.sizes() || to.strides() != from.strides() ||
      to.storage_offset() != offset) {
    to.set_sizes_and_strides(from.sizes(), from.strides(), offset);
  }
  to._set_conj(from.is_conj());
  to._set_neg(from.is_neg());
}

}  // namespace foothill::execute
