#pragma once

#include "vendor_ops/framework/arguments.h"

/// Collectives for a definition's `collective`. They use the group that the op's argument `hcom`
/// names, and make the current stream wait for the result.
namespace foothill::vendor_ops {

/// Sums a contiguous tensor over the group, in place.
void all_reduce(const Arguments& args, const at::Tensor& tensor);

}  // namespace foothill::vendor_ops
