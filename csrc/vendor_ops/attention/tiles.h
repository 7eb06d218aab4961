#pragma once

#include "vendor_ops/framework/arguments.h"

/// Attention over CPU tensors, a few queries at a time. It never holds all the scores, and does not
/// compute those that lie outside the window of all these queries.
namespace foothill::vendor_ops {

/// The result, and the maximum and the sum of each row's softmax.
Tensors attend(const Arguments& args);

/// The gradients of query, key, value, pse and sink.
Tensors attend_backward(const Arguments& args);

}  // namespace foothill::vendor_ops
