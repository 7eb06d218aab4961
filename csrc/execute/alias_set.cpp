#include "execute/alias_set.h"

#include <algorithm>
#include <utility>

#include "execute/access.h"
#include "execute/alias.h"
#include "execute/dense.h"
#include "execute/executor.h"
#include "execute/spare_aliases.h"
#include "runtime/base/context.h"
#include "runtime/memory/allocator.h"
#include "runtime/streams/stream.h"

namespace foothill::execute {
namespace {

constexpr std::size_t kIndexFrom = 16;

c10::StorageImpl* storage_of(const c10::TensorImpl* tensor) {
  return tensor->unsafe_storage().unsafeGetStorageImpl();
}

c10::DataPtr copied_to_device(const c10::StorageImpl& host, c10::Stream stream) {
  c10::DataPtr data = runtime::allocate(host.nbytes(), stream);
  if (host.nbytes() > 0) {
    runtime::driver().copy(runtime::handle(stream), data.get(), host.data(), host.nbytes(),
                           driver::CopyKind::kHostToDevice);
  }
  return data;
}

/// Takes the bytes of a CPU storage that nothing else will use.
c10::DataPtr moved_to_device(c10::StorageImpl& host, c10::Stream stream) {
  if (runtime::claim(host.mutable_data_ptr(), stream.device_index())) {
    return host.set_data_ptr({});
  }
  return copied_to_device(host, stream);
}

}  // namespace

at::Tensor AliasSet::Entry::device_tensor() const {
  return at::Tensor(
      c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>::reclaim_copy(tensor));
}

AliasSet::~AliasSet() {
  for (Entry& entry : entries_) {
    entry.storage = {};
    spare_aliases::give_back(std::move(entry.alias));
  }
}

at::Tensor AliasSet::alias(const at::Tensor& tensor, bool written) {
  c10::TensorImpl* const impl = tensor.unsafeGetTensorImpl();
  if (Entry* same = find(impl)) {
    same->written |= written;
    return same->alias;
  }
  check_bounds(tensor);
  const Entry* const sibling = find(storage_of(impl));
  at::Tensor alias = sibling != nullptr ? rebased(tensor, sibling->storage, tensor.storage_offset())
                                        : executor().make_alias(tensor, may_escape_);
  if (impl->is_wrapped_number()) {
    alias.unsafeGetTensorImpl()->set_wrapped_number(true);
  }
  entries_.push_back(
      {.tensor = impl, .alias = alias, .storage = alias.storage(), .written = written});
  index_last_entry();
  return alias;
}

bool AliasSet::contains(const at::Tensor& alias) const {
  return std::ranges::any_of(entries_,
                             [&](const Entry& entry) { return entry.alias.is_same(alias); });
}

void AliasSet::follow_resizes(c10::Stream stream, runtime::Accesses& new_writes) {
  for (const Entry& entry : entries_) {
    if (!entry.written) {
      continue;
    }
    c10::StorageImpl& device = *storage_of(entry.tensor);
    c10::StorageImpl& host = *entry.storage.unsafeGetStorageImpl();
    const bool moved = entry.alias.storage().data() != device.data() ||
                       entry.alias.sizes() != entry.tensor->sizes();
    if (host.data() != device.data()) {
      device.set_data_ptr(moved_to_device(host, stream));
      device.set_nbytes(host.nbytes());
      host.set_data_ptr_noswap(host_storage(device, may_escape_).set_data_ptr(c10::DataPtr()));
    }
    copy_metadata(entry, stream);
    if (moved) {
      add_access(new_writes, entry.device_tensor(), /*write=*/true);
    }
  }
}

at::Tensor AliasSet::adopt(at::Tensor result, c10::Stream stream, runtime::Accesses& new_writes) {
  if (!result.defined() || !result.is_cpu()) {
    return result;
  }
  c10::TensorImpl* const impl = result.unsafeGetTensorImpl();
  refuse_unless_dense(impl->key_set());
  if (is_unique(result)) {
    c10::StorageImpl& storage = *storage_of(impl);
    // The CPU reduces a loss inside the storage that held its terms. A card gives one element.
    const bool is_oversized =
        impl->dim() == 0 && impl->storage_offset() == 0 && storage.nbytes() > impl->itemsize();
    if (is_oversized) {
      storage.set_nbytes(impl->itemsize());
    }
    storage.set_data_ptr_noswap(is_oversized ? copied_to_device(storage, stream)
                                             : moved_to_device(storage, stream));
    storage.set_allocator(&runtime::allocator());
    storage.set_resizable(true);
    impl->set_storage_keep_dtype(impl->unsafe_storage());
    impl->_change_backend_component_keys(stream.device());
    add_access(new_writes, result, /*write=*/true);
    return result;
  }
  for (const Entry& entry : entries_) {
    if (entry.alias.is_same(result)) {
      return entry.device_tensor();
    }
  }
  at::Tensor adopted =
      rebased(result, device_storage_for(result.storage(), stream), result.storage_offset());
  if (find(storage_of(adopted.unsafeGetTensorImpl())) == nullptr) {  // Not a view of an argument.
    add_access(new_writes, adopted, /*write=*/true);
  }
  return adopted;
}

AliasSet::Entry* AliasSet::find(const void* tensor_or_storage) {
  if (index_) {
    const auto found = index_->find(tensor_or_storage);
    return found == index_->end() ? nullptr : &entries_[found->second];
  }
  auto* const found = std::ranges::find_if(entries_, [=](const Entry& entry) {
    return entry.tensor == tensor_or_storage || storage_of(entry.tensor) == tensor_or_storage;
  });
  return found == entries_.end() ? nullptr : found;
}

void AliasSet::index_last_entry() {
  if (entries_.size() < kIndexFrom) {
    return;
  }
  std::size_t position = entries_.size() - 1;
  if (!index_) {
    index_ = std::make_unique<ska::flat_hash_map<const void*, std::size_t>>();
    position = 0;
  }
  for (; position < entries_.size(); ++position) {
    index_->emplace(entries_[position].tensor, position);
    index_->emplace(storage_of(entries_[position].tensor), position);
  }
}

void AliasSet::copy_metadata(const Entry& entry, c10::Stream stream) {
  if (!entry.alias.storage().is_alias_of(entry.storage)) {
    entry.tensor->set_storage_keep_dtype(device_storage_for(entry.alias.storage(), stream));
  }
  copy_geometry(*entry.alias.unsafeGetTensorImpl(), *entry.tensor, entry.alias.storage_offset());
}

c10::Storage AliasSet::device_storage_for(const c10::Storage& host, c10::Stream stream) {
  for (const Entry& entry : entries_) {
    if (entry.storage.is_alias_of(host)) {
      return entry.tensor->unsafe_storage();
    }
  }
  return {c10::Storage::use_byte_size_t{}, host.nbytes(),
          copied_to_device(*host.unsafeGetStorageImpl(), stream), &runtime::allocator(),
          /*resizable=*/true};
}

}  // namespace foothill::execute
