#pragma once

#include <ATen/core/TensorBase.h>

#include "runtime/streams/submit.h"

namespace foothill::execute {

/// The bytes of a tensor that has elements.
check::Footprint footprint(const at::TensorBase& tensor);

/// Adds an access to the tensor's bytes, if it has any and somebody wants to know.
void add_access(runtime::Accesses& accesses, const at::TensorBase& tensor, bool write,
                check::Coverage coverage = check::Coverage::kAll);

}  // namespace foothill::execute
