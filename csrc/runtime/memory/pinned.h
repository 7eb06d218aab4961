#pragma once

#include "torch_adapter/host_allocator.h"

namespace foothill::runtime {

/// The caching allocator of pinned host memory. Sizes round up to a power of two.
torch_adapter::HostAllocator& pinned_allocator();

/// The start of the pinned block that `data` points into, or null.
void* pinned_block(const void* data);

}  // namespace foothill::runtime
