#pragma once

namespace foothill::aten {

/// Puts kernels in front of PyTorch's composite ones, to check them against the chip's limits. They
/// cost time on every call, so call this only when limits are enforced, after `install`. Later
/// calls do nothing.
void register_composite_limits();

}  // namespace foothill::aten
