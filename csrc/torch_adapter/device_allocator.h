#pragma once

// The interface of a caching allocator of device memory. See Note [PyTorch versions].

#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/Stream.h>

#include <cstddef>
#include <utility>

#include "torch_adapter/version.h"

namespace foothill::torch_adapter {

/// The name of a private memory pool. It is the type of `c10::MempoolId_t`.
using PoolId = std::pair<unsigned long long, unsigned long long>;

#if FOOTHILL_TORCH_SINCE(8)
using c10::CachingAllocator::format_size;
#else
using c10::CachingDeviceAllocator::format_size;
#endif

#if FOOTHILL_TORCH_SINCE(9)
using DeviceAllocatorBase = c10::DeviceAllocator;
#else
struct DeviceAllocatorBase : c10::Allocator {
  virtual bool initialized() = 0;
  virtual void emptyCache(PoolId pool = {0, 0}) = 0;
  virtual void recordStream(const c10::DataPtr& data, c10::Stream stream) = 0;
  virtual c10::CachingDeviceAllocator::DeviceStats getDeviceStats(c10::DeviceIndex device) = 0;
  virtual void resetAccumulatedStats(c10::DeviceIndex device) = 0;
  virtual void resetPeakStats(c10::DeviceIndex device) = 0;
};
#endif

#if FOOTHILL_TORCH_SINCE(10)
using DeviceAllocator = DeviceAllocatorBase;
#else
struct DeviceAllocator : DeviceAllocatorBase {
  /// The free and the total bytes.
  virtual std::pair<std::size_t, std::size_t> getMemoryInfo(c10::DeviceIndex device) = 0;
};
#endif

}  // namespace foothill::torch_adapter
