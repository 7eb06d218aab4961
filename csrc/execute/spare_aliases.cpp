#include "execute/spare_aliases.h"

#include <array>
#include <utility>

#include "execute/alias.h"

namespace foothill::execute::spare_aliases {
namespace {

struct Spares {
  /// Enough for an optimizer's lists, in a model small enough for this to matter.
  std::array<at::Tensor, 256> aliases;
  std::size_t count = 0;
};

thread_local Spares spares;

bool is_as_new(const at::Tensor& alias) {
  c10::TensorImpl& impl = *alias.unsafeGetTensorImpl();
  return is_unique(alias) && alias.weak_use_count() == 1 && !impl.is_inference() &&
         !impl.is_wrapped_number() && impl.unsafe_storage().data_ptr().get_context() == nullptr;
}

}  // namespace

at::Tensor take(const at::TensorBase& tensor) {
  c10::StorageImpl& device = *tensor.storage().unsafeGetStorageImpl();
  Spares& own = spares;
  if (own.count == 0) {
    return rebased(tensor, host_storage(device, /*owning=*/false), tensor.storage_offset());
  }
  at::Tensor alias = std::move(own.aliases[--own.count]);
  c10::TensorImpl& impl = *alias.unsafeGetTensorImpl();
  c10::StorageImpl& host = *impl.unsafe_storage().unsafeGetStorageImpl();
  host.set_data_ptr_noswap({device.mutable_data(), c10::Device(c10::kCPU)});
  host.set_nbytes(device.nbytes());
  host.set_resizable(device.resizable());
  if (impl.dtype() != tensor.dtype()) {
    impl.set_storage_and_dtype(impl.unsafe_storage(), tensor.dtype());
  }
  copy_geometry(*tensor.unsafeGetTensorImpl(), impl, tensor.storage_offset());
  return alias;
}

void give_back(at::Tensor alias) noexcept {
  Spares& own = spares;
  if (own.count < own.aliases.size() && is_as_new(alias)) {
    own.aliases[own.count++] = std::move(alias);
  }
}

}  // namespace foothill::execute::spare_aliases
