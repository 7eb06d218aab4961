#pragma once

#include <ATen/core/Tensor.h>

#include "execute/executor.h"

namespace foothill::execute {

/// The executor for a real card. It uses the card's own kernel where aclnn/ has one.
///
/// Note [Staging]
/// The host cannot touch a real card's memory. So for any other op an alias has bytes of its own,
/// at the same offsets. They are copied down before the CPU's kernel runs, and up again afterwards.
const Executor& staged();

/// Copies the span of one tensor to that of another with its layout, on either side or on one card.
void copy_bytes(const at::TensorBase& to, const at::TensorBase& from, c10::Stream stream);

/// A CPU tensor with the same layout, and no values yet.
at::Tensor staging_tensor(const at::TensorBase& tensor);

}  // namespace foothill::execute
