#pragma once

#include <ATen/core/Tensor.h>

/// Making an alias takes three allocations, as much as a small op. So each thread keeps those that
/// its kernels are done with, and points them at the next op's bytes.
namespace foothill::execute::spare_aliases {

/// A CPU alias of `tensor` with a storage of its own, which keeps nothing alive.
at::Tensor take(const at::TensorBase& tensor);

/// Keeps the alias, unless something else refers to it or a kernel has changed its storage.
void give_back(at::Tensor alias) noexcept;

}  // namespace foothill::execute::spare_aliases
