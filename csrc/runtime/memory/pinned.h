#pragma once

#include <ATen/core/CachingHostAllocator.h>

namespace foothill::runtime {

/// The caching allocator of pinned host memory. Sizes round up to a power of two.
at::HostAllocator& pinned_allocator();

/// Whether `data` points anywhere into a block of that allocator.
bool is_pinned(const void* data);

}  // namespace foothill::runtime
