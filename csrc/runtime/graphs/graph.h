#pragma once

#include <c10/core/Allocator.h>

namespace foothill::runtime {

/// A name for a private pool that several graphs can share.
c10::MempoolId_t new_pool_id();

/// Hands the graphs to PyTorch, for `torch.accelerator.Graph`.
void install_graphs();

}  // namespace foothill::runtime
