#pragma once

#include <c10/core/DispatchKeySet.h>

namespace foothill::ops {

/// Throws NotImplementedError for the keys of a sparse, nested, quantised or MKL-DNN tensor.
void refuse_unless_dense(c10::DispatchKeySet keys);

}  // namespace foothill::ops
