#pragma once

namespace foothill::torch_adapter {

/// Lets an op without a derivative run on PrivateUse1, as it does on PyTorch's own devices. Older
/// versions of PyTorch leave that to the backend.
void ensure_autograd_fallback();

}  // namespace foothill::torch_adapter
