#include "ops/host/frame.h"

#include <algorithm>
#include <utility>

#include "ops/access.h"
#include "ops/host/alias.h"
#include "ops/host/spare_aliases.h"
#include "ops/host/staging.h"
#include "ops/unsupported.h"
#include "runtime/memory/allocator.h"
#include "runtime/streams/stream.h"

namespace foothill::ops {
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

at::Tensor shared(c10::TensorImpl* tensor) {
  return at::Tensor(
      c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>::reclaim_copy(tensor));
}

}  // namespace

Frame::~Frame() {
  if (uses_spares()) {
    for (Entry& entry : entries_) {
      entry.storage = {};
      spare_aliases::give_back(std::move(entry.alias));
    }
  }
}

at::Tensor Frame::alias(const at::Tensor& tensor, bool written) {
  c10::TensorImpl* const impl = tensor.unsafeGetTensorImpl();
  if (Entry* same = find(impl)) {
    same->written |= written;
    return same->alias;
  }
  check_bounds(tensor);
  at::Tensor alias = new_alias(tensor);
  if (impl->is_wrapped_number()) {
    alias.unsafeGetTensorImpl()->set_wrapped_number(true);
  }
  entries_.push_back(
      {.tensor = impl, .alias = alias, .storage = alias.storage(), .written = written});
  index_last_entry();
  return alias;
}

bool Frame::is_alias(const at::Tensor& tensor) const {
  return std::ranges::any_of(entries_,
                             [&](const Entry& entry) { return entry.alias.is_same(tensor); });
}

void Frame::fetch(c10::Stream stream) const {
  for (const Entry& entry : entries_) {
    copy_bytes(entry.alias, shared(entry.tensor), stream);
  }
}

void Frame::write_back(c10::Stream stream, runtime::Accesses& new_writes) {
  for (const Entry& entry : entries_) {
    if (!entry.written) {
      continue;
    }
    if (staged_) [[unlikely]] {
      send_back(entry, stream);
      continue;
    }
    c10::StorageImpl& device = *storage_of(entry.tensor);
    c10::StorageImpl& host = *entry.storage.unsafeGetStorageImpl();
    const bool moved = entry.alias.storage().data() != device.data() ||
                       entry.alias.sizes() != entry.tensor->sizes();
    if (host.data() != device.data()) {
      device.set_data_ptr(moved_to_device(host, stream));
      device.set_nbytes(host.nbytes());
      host.swap_data_ptr(*host_storage(device, may_escape_).unsafeGetStorageImpl());
    }
    carry_over(entry, stream);
    if (moved) {
      add_access(new_writes, shared(entry.tensor), /*write=*/true);
    }
  }
}

at::Tensor Frame::adopt(at::Tensor result, c10::Stream stream, runtime::Accesses& new_writes) {
  if (!result.defined() || !result.is_cpu()) {
    return result;
  }
  c10::TensorImpl* const impl = result.unsafeGetTensorImpl();
  refuse_unless_dense(impl->key_set());
  if (is_unique(result)) {
    c10::StorageImpl& storage = *storage_of(impl);
    storage.set_data_ptr_noswap(moved_to_device(storage, stream));
    storage.set_allocator(&runtime::allocator());
    storage.set_resizable(true);
    impl->set_storage_keep_dtype(impl->unsafe_storage());
    impl->_change_backend_component_keys(stream.device());
    add_access(new_writes, result, /*write=*/true);
    return result;
  }
  for (const Entry& entry : entries_) {
    if (entry.alias.is_same(result)) {
      return shared(entry.tensor);
    }
  }
  at::Tensor adopted =
      rebased(result, device_storage_for(result.storage(), stream), result.storage_offset());
  if (find(storage_of(adopted.unsafeGetTensorImpl())) == nullptr) {  // Not a view of an argument.
    add_access(new_writes, adopted, /*write=*/true);
  }
  return adopted;
}

at::Tensor Frame::new_alias(const at::Tensor& tensor) {
  c10::StorageImpl& device = *storage_of(tensor.unsafeGetTensorImpl());
  if (const Entry* sibling = find(&device)) {
    return rebased(tensor, sibling->storage, tensor.storage_offset());
  }
  if (uses_spares()) {
    return spare_aliases::take(tensor);
  }
  return rebased(tensor, staged_ ? staging_storage(device) : host_storage(device, may_escape_),
                 tensor.storage_offset());
}

Frame::Entry* Frame::find(const void* tensor_or_storage) {
  if (index_) {
    const auto found = index_->find(tensor_or_storage);
    return found == index_->end() ? nullptr : &entries_[found->second];
  }
  auto* const found = std::ranges::find_if(entries_, [=](const Entry& entry) {
    return entry.tensor == tensor_or_storage || storage_of(entry.tensor) == tensor_or_storage;
  });
  return found == entries_.end() ? nullptr : found;
}

void Frame::index_last_entry() {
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

void Frame::carry_over(const Entry& entry, c10::Stream stream) {
  if (!entry.alias.storage().is_alias_of(entry.storage)) {
    entry.tensor->set_storage_keep_dtype(device_storage_for(entry.alias.storage(), stream));
  }
  copy_geometry(*entry.alias.unsafeGetTensorImpl(), *entry.tensor, entry.alias.storage_offset());
}

void Frame::send_back(const Entry& entry, c10::Stream stream) {
  c10::StorageImpl& device = *storage_of(entry.tensor);
  if (entry.storage.nbytes() > device.nbytes()) {
    runtime::resize_storage(device, entry.storage.nbytes());
  }
  carry_over(entry, stream);
  upload_elements(shared(entry.tensor), entry.alias, stream);
}

c10::Storage Frame::device_storage_for(const c10::Storage& host, c10::Stream stream) {
  for (const Entry& entry : entries_) {
    if (entry.storage.is_alias_of(host)) {
      return entry.tensor->unsafe_storage();
    }
  }
  return {c10::Storage::use_byte_size_t{}, host.nbytes(),
          copied_to_device(*host.unsafeGetStorageImpl(), stream), &runtime::allocator(),
          /*resizable=*/true};
}

}  // namespace foothill::ops
