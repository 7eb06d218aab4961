#pragma once

#include <ATen/core/CachingHostAllocator.h>

namespace foothill::runtime {

/// The caching allocator of pinned host memory. Sizes round up to a power of two.
at::HostAllocator& pinned_allocator();

/// The start of the pinned block that `data` points into, or null.
void* pinned_block(const void* data);

}  // namespace foothill::runtime
