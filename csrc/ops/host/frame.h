#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/SmallVector.h>
#include <c10/util/flat_hash_map.h>

#include <memory>

#include "runtime/base/context.h"
#include "runtime/streams/submit.h"

namespace foothill::ops {

/// The CPU aliases of one op's device tensors, and the way back for what a CPU kernel makes of
/// them. An alias has the same bytes as its tensor. Tensors that share a storage get aliases that
/// share one, or the kernel's overlap checks would see nothing.
///
/// Note [Staging]
/// The host cannot touch a real card's memory. There an alias has bytes of its own, at the same
/// offsets: `fetch` brings them down, and `write_back` and `adopt` take them up again.
///
/// The frame borrows the tensors, which must outlive it: taking a reference to a tensor that only
/// Python holds would wait for the GIL.
class Frame {
 public:
  /// With `may_escape`, an alias stays valid if the kernel keeps it.
  explicit Frame(bool may_escape) : may_escape_(may_escape) {}
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;
  ~Frame();

  at::Tensor alias(const at::Tensor& tensor, bool written);

  bool is_alias(const at::Tensor& tensor) const;

  /// See Note [Staging].
  void fetch(c10::Stream stream) const;

  /// Carries over what the kernel did to written aliases beyond their bytes: resizing, mostly.
  void write_back(c10::Stream stream, runtime::Accesses& new_writes);

  /// The device tensor for a kernel's result, without a copy where possible.
  at::Tensor adopt(at::Tensor result, c10::Stream stream, runtime::Accesses& new_writes);

 private:
  struct Entry {
    c10::TensorImpl* tensor;
    at::Tensor alias;
    /// The alias's storage as it was made. The kernel may give the alias another.
    c10::Storage storage;
    bool written;
  };

  bool uses_spares() const { return !may_escape_ && !staged_; }
  at::Tensor new_alias(const at::Tensor& tensor);
  /// An entry whose tensor, or whose tensor's storage, is at that address.
  Entry* find(const void* tensor_or_storage);
  void index_last_entry();
  void carry_over(const Entry& entry, c10::Stream stream);
  void send_back(const Entry& entry, c10::Stream stream);
  c10::Storage device_storage_for(const c10::Storage& host, c10::Stream stream);

  bool may_escape_;
  bool staged_ = !runtime::is_emulated();
  c10::SmallVector<Entry, 6> entries_;
  /// Entries by tensor and by storage, once there are too many to search.
  std::unique_ptr<ska::flat_hash_map<const void*, std::size_t>> index_;
};

}  // namespace foothill::ops
