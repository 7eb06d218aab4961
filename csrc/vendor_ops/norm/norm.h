#pragma once

#include "vendor_ops/framework/definition.h"

/// What the norms share. Each normalizes the last dimensions of `x`, which its `gamma` spans.
namespace foothill::vendor_ops {

/// How many dimensions of `x` come before those. Throws if `gamma` has too many, or none.
std::int64_t batch_dims(const Arguments& args, const at::Tensor& x);

/// The mean over the normalized dimensions, which are kept with size 1.
at::Tensor normalized_mean(const Arguments& args, const at::Tensor& x);

/// The shape of such a mean.
Shape rstd_shape(const Arguments& args, const at::Tensor& x);

/// Checks the dtype of the argument `input`, and the shape of `gamma`.
void validate_norm(const Arguments& args, std::string_view input);

/// `x·rstd·scale`, and `rstd`, the reciprocal of the root mean square. It reads `epsilon`.
Tensors rms_normalize(const Arguments& args, const at::Tensor& x, const at::Tensor& scale);

}  // namespace foothill::vendor_ops
