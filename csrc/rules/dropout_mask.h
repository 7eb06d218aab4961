#pragma once

#include <ATen/core/Tensor.h>

namespace foothill::rules {

/// A card keeps a dropout mask as bits, in whole blocks of 128. This is its size in bytes.
c10::SymInt mask_bytes(const c10::SymInt& elements);
/// Such a mask, from one of booleans.
at::Tensor packed_bits(const at::Tensor& mask);
/// The reverse, in the shape of `like`.
at::Tensor unpacked_bits(const at::Tensor& bits, const at::Tensor& like);

}  // namespace foothill::rules
