#pragma once

namespace foothill::ops {

/// Puts kernels in front of PyTorch's composite ones, to judge them. They cost time on every call,
/// so call this only when limits are enforced, after `install`. Later calls do nothing.
void register_composite_limits();

}  // namespace foothill::ops
