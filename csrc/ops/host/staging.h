#pragma once

#include <ATen/core/Tensor.h>

// Moving tensors between a card and the host. See Note [Staging].
namespace foothill::ops {

/// Copies the span of one tensor to that of another with its layout, on either side or on one card.
void copy_bytes(const at::TensorBase& to, const at::TensorBase& from, c10::Stream stream);

/// A CPU storage of the same size. Only the pages that are written cost memory.
c10::Storage staging_storage(const c10::StorageImpl& device_storage);
/// A CPU tensor with the same layout, and no values yet.
at::Tensor staging_tensor(const at::TensorBase& tensor);

/// Gives a device tensor the values of a CPU tensor with its layout, on the current stream. The
/// gaps between its elements are not written: another thread may be using them.
void upload_elements(const at::Tensor& to, const at::Tensor& from, c10::Stream stream);

}  // namespace foothill::ops
