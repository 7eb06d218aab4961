#pragma once

#include "vendor_ops/framework/arguments.h"

/// Collectives for a definition's `collective`. They use the group that the op's argument `hcom` or
/// `group_ep` names, and make the current stream wait for the result.
namespace foothill::vendor_ops {

/// The number of ranks.
std::int64_t group_size(const Arguments& args);

/// Sums a contiguous tensor over the group, in place.
void all_reduce(const Arguments& args, const at::Tensor& tensor);

/// The tensors of all `ranks` ranks, joined along the first dimension.
at::Tensor all_gather(const Arguments& args, const at::Tensor& tensor, std::int64_t ranks);

/// This rank's part, along the first dimension, of the sum over the group.
at::Tensor reduce_scatter(const Arguments& args, const at::Tensor& tensor, std::int64_t ranks);

}  // namespace foothill::vendor_ops
