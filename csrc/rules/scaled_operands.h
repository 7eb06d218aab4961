#pragma once

#include <ATen/core/Tensor.h>

/// Note [MX formats]
/// Each block of 32 floats of 8 or 4 bits along one axis shares a scale, which is a power of two. A
/// byte holds its exponent plus 127, and 255 is NaN. A card keeps the scales in pairs: their tensor
/// has one entry for each two blocks along that axis, and a last axis of 2.
namespace foothill::rules {

inline constexpr std::int64_t kMxBlock = 32;

/// `values` in float32, times the scales of their blocks along `axis`. For CPU tensors.
at::Tensor mx_scaled(const at::Tensor& values, const at::Tensor& scales, std::int64_t axis);

/// `(a·scale_a) @ (b·scale_b)` in float32, for CPU tensors. As on a card, a scale's dtype and shape
/// say what it is for: MX blocks, the whole matrix, each row of `a` or column of `b`, or tiles
/// whose sides are 1 or 128. An undefined one is 1.
at::Tensor scaled_product(const at::Tensor& a, const at::Tensor& scale_a, const at::Tensor& b,
                          const at::Tensor& scale_b);

}  // namespace foothill::rules
