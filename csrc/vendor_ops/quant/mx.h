#pragma once

#include "rules/scaled_operands.h"
#include "vendor_ops/quant/quantization.h"

/// Quantization to the formats of Note [MX formats].
namespace foothill::vendor_ops {

struct MxFormat {
  /// From the op's `round_mode`, `scale_alg` and so on, as far as it has them.
  explicit MxFormat(const Arguments& args, std::string_view dtype_name = "dst_type");

  void validate(const Arguments& args) const;
  /// Of the values and their scales. With `groups`, each group along the axis starts a new pair of
  /// blocks, and the scales have room for the worst case.
  Shapes shapes(const Arguments& args, c10::SymIntArrayRef sizes, std::int64_t axis = -1,
                const at::Tensor& groups = {}) const;

  /// The bytes of the scales for blocks with these largest magnitudes.
  at::Tensor scales_for(const at::Tensor& largest) const;
  /// `values` over the scales, which must broadcast to them, rounded.
  at::Tensor round(const at::Tensor& values, const at::Tensor& scales) const;
  /// The values and their scales. `ends` are those of the groups, and what lies beyond gives zeros.
  Tensors quantize(const at::Tensor& values, std::int64_t axis = -1,
                   const at::Tensor& ends = {}) const;

  QuantTarget target;
  std::int64_t block = rules::kMxBlock;
  /// With 0, a block's largest value may saturate. With 1 and 2 its scale is rounded up instead.
  std::int64_t algorithm = 0;
  /// What that largest value should become at most, for those two.
  double ceiling;
};

/// The largest magnitude in each block along a non-negative axis.
at::Tensor largest_in_blocks(const at::Tensor& values, std::int64_t axis, std::int64_t block);
/// From one scale for each block along a non-negative axis, to the pairs that a card keeps.
at::Tensor in_pairs(const at::Tensor& scales, std::int64_t axis);

}  // namespace foothill::vendor_ops
