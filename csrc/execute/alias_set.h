#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/SmallVector.h>
#include <c10/util/flat_hash_map.h>

#include <memory>

#include "runtime/streams/task.h"

namespace foothill::execute {

/// The CPU aliases of one op's device tensors, and the way back to the device for what a CPU kernel
/// makes of them. Tensors that share a storage get aliases that share one, or the kernel's overlap
/// checks would see nothing.
///
/// The set borrows the tensors, which must outlive it: taking a reference to a tensor that only
/// Python holds would wait for the GIL.
class AliasSet {
 public:
  struct Entry {
    /// The device tensor, with a reference of its own.
    at::Tensor device_tensor() const;

    c10::TensorImpl* tensor;
    at::Tensor alias;
    /// The alias's storage as it was made. The kernel may give the alias another.
    c10::Storage storage;
    bool written;
  };

  /// With `may_escape`, an alias stays valid if the kernel keeps it.
  explicit AliasSet(bool may_escape) : may_escape_(may_escape) {}
  AliasSet(const AliasSet&) = delete;
  AliasSet& operator=(const AliasSet&) = delete;
  ~AliasSet();

  at::Tensor alias(const at::Tensor& tensor, bool written);

  bool contains(const at::Tensor& alias) const;
  c10::ArrayRef<Entry> entries() const { return entries_; }

  /// For aliases that have their tensors' own bytes: gives each written tensor the storage and the
  /// shape that the kernel left its alias with. A tensor that changed is added to `new_writes`.
  void follow_resizes(c10::Stream stream, runtime::Accesses& new_writes);
  /// Gives the tensor its alias's geometry, and its storage if the kernel replaced that.
  void copy_metadata(const Entry& entry, c10::Stream stream);

  /// The device tensor for a kernel's result, without a copy where possible.
  at::Tensor adopt(at::Tensor result, c10::Stream stream, runtime::Accesses& new_writes);

 private:
  /// An entry whose tensor, or whose tensor's storage, is at that address.
  Entry* find(const void* tensor_or_storage);
  void index_last_entry();
  c10::Storage device_storage_for(const c10::Storage& host, c10::Stream stream);

  bool may_escape_;
  c10::SmallVector<Entry, 6> entries_;
  /// Entries by tensor and by storage, once there are too many to search.
  std::unique_ptr<ska::flat_hash_map<const void*, std::size_t>> index_;
};

}  // namespace foothill::execute
