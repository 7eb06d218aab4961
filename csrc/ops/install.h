#pragma once

namespace foothill::ops {

/// Registers the device and all its kernels with PyTorch. Only the first call does anything.
void install();

}  // namespace foothill::ops
