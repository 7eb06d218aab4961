// Factories, views and the other ops that touch no data. Most are ATen's own functions.

#include <ATen/Context.h>
#include <ATen/EmptyTensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/native/Resize.h>
#include <ATen/native/ResizeCommon.h>
#include <ATen/native/TensorFactories.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/is_set_to_native.h>
#include <ATen/ops/set_native.h>
#include <ATen/ops/unfold_native.h>
#include <ATen/ops/view_as_complex_native.h>
#include <ATen/ops/view_as_real_native.h>
#include <ATen/ops/view_native.h>
#include <c10/core/DeviceGuard.h>

#include "aten/register.h"
#include "rules/limits.h"
#include "runtime/base/context.h"
#include "runtime/memory/allocator.h"

namespace foothill::aten {
namespace {

constexpr c10::DispatchKeySet kKeys(c10::DispatchKey::PrivateUse1);

bool fills_new_memory() {
  return at::globalContext().deterministicAlgorithms() &&
         at::globalContext().deterministicFillUninitializedMemory();
}

template <typename Make>
at::Tensor allocate_on(std::optional<at::Device> device, std::optional<bool> pinned,
                       const Make& make) {
  TORCH_CHECK(!pinned.value_or(false), "Only dense CPU tensors can be pinned");
  const c10::DeviceGuard guard(device.value_or(runtime::kNpu));
  at::Tensor tensor = make();
  if (fills_new_memory()) {
    at::native::fill_empty_deterministic_(tensor);
  }
  return tensor;
}

at::Tensor empty(at::IntArrayRef size, std::optional<at::ScalarType> dtype,
                 std::optional<at::Layout> /*layout*/, std::optional<at::Device> device,
                 std::optional<bool> pinned, std::optional<at::MemoryFormat> format) {
  static const rules::OpInfo op(
      c10::Dispatcher::singleton().findSchemaOrThrow("aten::empty", "memory_format"));
  rules::check_memory_format(op, format);
  return allocate_on(device, pinned, [&] {
    return at::detail::empty_generic(size, &runtime::allocator(), kKeys,
                                     c10::dtype_or_default(dtype), format);
  });
}

at::Tensor empty_strided(at::IntArrayRef size, at::IntArrayRef stride,
                         std::optional<at::ScalarType> dtype, std::optional<at::Layout> /*layout*/,
                         std::optional<at::Device> device, std::optional<bool> pinned) {
  return allocate_on(device, pinned, [&] {
    return at::detail::empty_strided_generic(size, stride, &runtime::allocator(), kKeys,
                                             c10::dtype_or_default(dtype));
  });
}

at::Tensor zero_tensor(at::IntArrayRef size, std::optional<at::ScalarType> dtype,
                       std::optional<at::Layout> /*layout*/, std::optional<at::Device> device,
                       std::optional<bool> /*pinned*/) {
  const c10::DeviceIndex index = runtime::checked_device(device ? device->index() : -1);
  at::native::ZeroTensorAllocator nothing({runtime::kNpu, index});
  at::Tensor tensor = at::detail::empty_generic(
      size, &nothing, kKeys.add(c10::DispatchKey::ZeroTensor), c10::dtype_or_default(dtype), {});
  tensor.storage().unsafeGetStorageImpl()->set_allocator(&runtime::allocator());
  return tensor;
}

/// Grows the storage first, so that a tensor keeps its shape when the card is full.
void reshape_in_place(const at::Tensor& self, at::IntArrayRef size, at::OptionalIntArrayRef stride,
                      std::int64_t offset) {
  const std::size_t itemsize = self.itemsize();
  const std::size_t bytes =
      stride ? at::detail::computeStorageNbytes(size, *stride, itemsize, offset)
             : at::detail::computeStorageNbytesContiguous(size, itemsize, offset);
  if (c10::multiply_integers(size) != 0 && bytes > self.storage().nbytes()) {
    runtime::resize_storage(*self.storage().unsafeGetStorageImpl(), bytes);
  }
  self.unsafeGetTensorImpl()->set_storage_offset(offset);
  at::native::resize_impl_cpu_(self.unsafeGetTensorImpl(), size, stride, /*resize_storage=*/false);
}

const at::Tensor& resize(const at::Tensor& self, at::IntArrayRef size,
                         std::optional<at::MemoryFormat> format) {
  TORCH_CHECK(format != at::MemoryFormat::Preserve, "Unsupported memory format", *format);
  at::detail::check_size_nonnegative(size);
  const auto bytes_before = static_cast<std::int64_t>(self.storage().nbytes());
  reshape_in_place(self, size, std::nullopt, self.storage_offset());
  if (format) {
    self.unsafeGetTensorImpl()->empty_tensor_restride(*format);
  }
  if (fills_new_memory()) {
    at::native::fill_resize_deterministic_(self, bytes_before);
  }
  return self;  // NOLINT(bugprone-return-const-ref-from-parameter): the schema demands it.
}

at::Tensor& set_storage(at::Tensor& self, at::Storage storage, std::int64_t offset,
                        at::IntArrayRef size, at::IntArrayRef stride) {
  at::native::checkSetStorage(self, std::move(storage), offset, size, stride);
  reshape_in_place(self, size,
                   stride.data() == nullptr ? std::nullopt : at::OptionalIntArrayRef(stride),
                   offset);
  return self;
}

at::Tensor& set_empty(at::Tensor& self) {
  const c10::DeviceGuard guard(self.device());
  const at::Storage storage(at::Storage::use_byte_size_t{}, 0, &runtime::allocator(),
                            /*resizable=*/true);
  return set_storage(self, storage, 0, {0}, {});
}

/// Lets `p.data = p.data.npu()` keep the Parameter, and with it tied weights and optimizers.
bool has_compatible_shallow_copy_type(const at::Tensor& self, const at::Tensor& from) {
  const auto is_dense = [](const at::Tensor& tensor) {
    return tensor.key_set().has(c10::DispatchKey::CPU) ||
           tensor.key_set().has(c10::DispatchKey::PrivateUse1);
  };
  return (is_dense(self) && is_dense(from)) ||
         self.unsafeGetTensorImpl()->has_compatible_shallow_copy_type(from.key_set());
}

void record_stream(at::Tensor& self, at::Stream stream) {
  runtime::allocator().recordStream(self.storage().data_ptr(), stream);
}

}  // namespace

void register_metadata_ops(torch::Library& library) {
  library.impl("empty.memory_format", TORCH_FN(empty));
  library.impl("empty_strided", TORCH_FN(empty_strided));
  library.impl("_efficientzerotensor", TORCH_FN(zero_tensor));

  library.impl("as_strided", TORCH_FN(at::native::as_strided_tensorimpl));
  library.impl("view", TORCH_FN(at::native::view));
  library.impl("_reshape_alias", TORCH_FN(at::native::_reshape_alias));
  library.impl("unfold", TORCH_FN(at::native::unfold));
  library.impl("view_as_real", TORCH_FN(at::native::view_as_real));
  library.impl("view_as_complex", TORCH_FN(at::native::view_as_complex));

  library.impl("resize_", TORCH_FN(resize));
  library.impl("set_", TORCH_FN(set_empty));
  library.impl("set_.source_Storage", TORCH_FN(at::native::set_));
  library.impl("set_.source_Storage_storage_offset", TORCH_FN(set_storage));
  library.impl("set_.source_Tensor", TORCH_FN(at::native::set_tensor_));
  library.impl("is_set_to", TORCH_FN(at::native::is_set_to));
  library.impl("record_stream", TORCH_FN(record_stream));

  library.impl("_has_compatible_shallow_copy_type", TORCH_FN(has_compatible_shallow_copy_type));
  permanent_library("aten", c10::DispatchKey::AutogradPrivateUse1)
      .impl("_has_compatible_shallow_copy_type", TORCH_FN(has_compatible_shallow_copy_type));
}

}  // namespace foothill::aten
