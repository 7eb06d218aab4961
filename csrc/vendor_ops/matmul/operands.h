#pragma once

#include <ATen/core/Tensor.h>

/// What the host code of the matrix products asks about its operands, which are on the device.
namespace foothill::vendor_ops::operands {

/// The longest inner axis that the 910B can tile as it loads a matrix.
inline constexpr std::int64_t kLongestInnerAxis = 65535;

/// Whether its matrices lie column by column. A single row or column counts as not transposed.
inline bool is_transposed(const at::Tensor& tensor) {
  return tensor.stride(-2) == 1 && tensor.stride(-1) == tensor.size(-2) && !tensor.is_contiguous();
}

/// The length of the axis that is contiguous in memory, counting each int4.
inline std::int64_t inner_size(const at::Tensor& tensor) {
  return tensor.size(is_transposed(tensor) ? -2 : -1) * (tensor.scalar_type() == at::kInt ? 8 : 1);
}

/// Whether its matrices fill whole NZ tiles, which are 16 rows of 32 bytes.
inline bool fills_tiles(const at::Tensor& tensor) {
  const bool is_by_column = is_transposed(tensor);
  return tensor.size(is_by_column ? -1 : -2) % 16 == 0 &&
         tensor.size(is_by_column ? -2 : -1) * tensor.element_size() % 32 == 0;
}

}  // namespace foothill::vendor_ops::operands
