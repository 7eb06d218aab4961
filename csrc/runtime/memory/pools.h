#pragma once

#include <c10/core/Allocator.h>
#include <c10/core/Stream.h>

#include <cstdint>
#include <functional>

#include "torch_adapter/device_allocator.h"

/// Private pools: segments that are set aside, so that nothing else gets their blocks.
namespace foothill::runtime {

using torch_adapter::PoolId;

/// The allocator's number for a private pool, or 0 for the one that everything else shares.
using PoolIndex = std::uint64_t;

/// A name for a private pool, which several graphs can share.
PoolId new_pool_id();

/// One user's hold on a private pool. The pool keeps its segments until its last user has gone.
class Pool {
 public:
  explicit Pool(PoolId id);
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool();

  PoolId id() const { return id_; }
  PoolIndex index() const { return index_; }
  /// How many users hold the pool, this one included.
  int use_count() const;

 private:
  PoolId id_;
  PoolIndex index_;
};

/// While it lives, the allocations of the streams that `filter` accepts come from the pool, which
/// must outlive it. The newest route wins. The filter is called under the lock.
class PoolRoute {
 public:
  PoolRoute(const Pool& pool, std::function<bool(c10::Stream)> filter);
  PoolRoute(const PoolRoute&) = delete;
  PoolRoute& operator=(const PoolRoute&) = delete;
  ~PoolRoute();

  /// The pool that an allocation on the stream comes from. The caller holds the lock.
  static PoolIndex pool_for(c10::Stream stream);

 private:
  PoolIndex pool_;
  std::function<bool(c10::Stream)> filter_;
};

/// Whether the pool is a private one that still has a user. The caller holds the lock.
bool has_users(PoolIndex pool);
/// The pool's name, or {0, 0} unless it has users. The caller holds the lock.
PoolId id_of(PoolIndex pool);

}  // namespace foothill::runtime
