// Copy-on-write tensors. PyTorch gives up a storage's share of the bytes before it copies them, and
// aborts later if that copy throws. Here it can: the card may be full, or the copy may race.

#include "torch_adapter/lazy_clone.h"

#include <ATen/ops/_lazy_clone_native.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/impl/COW.h>
#include <c10/core/impl/COWDeleter.h>

#include "torch_adapter/version.h"

namespace foothill::torch_adapter {

#if FOOTHILL_TORCH_SINCE(13)

namespace {

namespace cow = c10::impl::cow;

void copy_or_keep_sharing(c10::StorageImpl* storage) {
  const c10::DeviceGuard guard(storage->device());  // The copy is allocated on the current card.
  auto* const shared = static_cast<cow::COWDeleterContext*>(storage->data_ptr().get_context());
  try {
    cow::materialize_cow(storage);
  } catch (...) {
    shared->increment_refcount();
    throw;
  }
}

}  // namespace

at::Tensor lazy_clone(const at::Tensor& self) {
  at::Tensor clone = at::native::_lazy_clone(self);
  for (const at::Tensor* tensor : {&self, &std::as_const(clone)}) {
    c10::StorageImpl& storage = *tensor->storage().unsafeGetStorageImpl();
    storage.clear_materializer();
    storage.set_materializer(copy_or_keep_sharing);
  }
  return clone;
}

#else

at::Tensor lazy_clone(const at::Tensor& self) {
  // The whole storage, since the result keeps the strides and the offset.
  const auto elements = static_cast<std::int64_t>(self.storage().nbytes() / self.itemsize());
  return self.as_strided({elements}, {1}, 0)
      .clone()
      .as_strided(self.sizes(), self.strides(), self.storage_offset());
}

#endif

}  // namespace foothill::torch_adapter
