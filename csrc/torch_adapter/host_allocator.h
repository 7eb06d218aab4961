#pragma once

// The interface of a caching allocator of pinned memory. See Note [PyTorch versions].

#include <c10/core/Allocator.h>
#include <c10/core/Stream.h>

#include <cstdint>

#include "torch_adapter/version.h"

#if FOOTHILL_TORCH_SINCE(10)
#include <ATen/core/CachingHostAllocator.h>
#endif

namespace foothill::torch_adapter {

#if FOOTHILL_TORCH_SINCE(10)

using at::HostAllocator;
using at::HostStats;

inline void set_host_allocator(c10::DeviceType type, HostAllocator& allocator) {
  at::setHostAllocator(type, &allocator);
}

#else

struct HostStats {
  /// The blocks in use.
  c10::CachingAllocator::Stat active_requests, active_bytes;
  /// The blocks in use or cached.
  c10::CachingAllocator::Stat allocations, allocated_bytes;
  std::int64_t num_host_alloc = 0;
  std::int64_t num_host_free = 0;
};

struct HostAllocator : c10::Allocator {
  virtual bool record_event(void* data, void* context, c10::Stream stream) = 0;
  virtual void empty_cache() = 0;
  virtual HostStats get_stats() = 0;
  virtual void reset_accumulated_stats() = 0;
  virtual void reset_peak_stats() = 0;
};

/// These versions find a backend's pinned allocator through its hooks alone.
inline void set_host_allocator(c10::DeviceType /*type*/, HostAllocator& /*allocator*/) {}

#endif

}  // namespace foothill::torch_adapter
