#pragma once

#include <ATen/core/Tensor.h>

namespace foothill::execute {

/// The bytes from a tensor's first element to the end of its last.
std::size_t span_bytes(const at::TensorBase& tensor);

/// Throws if the tensor reaches beyond its storage, as it does after `storage.resize_(0)`.
void check_bounds(const at::TensorBase& tensor);

/// A CPU storage over the bytes of a device storage. With `owning`, it keeps that storage alive.
c10::Storage host_storage(c10::StorageImpl& device_storage, bool owning);

/// A tensor on `storage`, and on that storage's device, that is otherwise like `tensor`.
at::Tensor rebased(const at::TensorBase& tensor, c10::Storage storage, std::int64_t offset);

/// A tensor over the same bytes, on the CPU or on the tensor's own device, for work that runs
/// later. It keeps nothing alive, and still points at the old bytes if the storage is resized.
at::Tensor by_address(const at::TensorBase& tensor, c10::Device device);

/// Whether nobody else can see the tensor or its storage change.
bool is_unique(const at::TensorBase& tensor);

/// Gives `to` the sizes, strides and lazy bits of `from`, and the offset.
void copy_geometry(const c10::TensorImpl& from, c10::TensorImpl& to, std::int64_t offset);

}  // namespace foothill::execute
