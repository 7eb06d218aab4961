#pragma once

namespace foothill::aten {

/// Registers the device and the kernels of aten's ops with PyTorch. Only the first call does
/// anything.
void install();

}  // namespace foothill::aten
