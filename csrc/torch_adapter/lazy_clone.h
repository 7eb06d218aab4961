#pragma once

#include <ATen/core/Tensor.h>

namespace foothill::torch_adapter {

/// The kernel of `_lazy_clone`. Where PyTorch lets a backend make the deferred copy, the result
/// shares its bytes until either tensor is written. Elsewhere they are copied at once.
at::Tensor lazy_clone(const at::Tensor& self);

}  // namespace foothill::torch_adapter
