// Source: hicann/ops-nn, matmul/quant_batch_matmul_v4/docs/aclnnQuantMatmulV5.md.

#include "rules/scaled_operands.h"

#include <ATen/ceil_div.h>

namespace foothill::rules {
namespace {

using at::Tensor;

/// `depth` is the axis that the product sums over, -1 or -2.
Tensor scaled(const Tensor& matrix, const Tensor& scale, std::int64_t depth) {
  constexpr std::int64_t kTile = 128;
  if (!scale.defined()) {
    return matrix.to(at::kFloat);
  }
  if (scale.element_size() == 1) {
    return mx_scaled(matrix, scale, depth);
  }
  Tensor factors = scale.dim() < 2 ? scale.flatten().unsqueeze(depth) : scale;
  for (const std::int64_t axis : {-2, -1}) {
    if (const std::int64_t count = factors.size(axis); count != 1 && count != matrix.size(axis)) {
      TORCH_CHECK(count == at::ceil_div(matrix.size(axis), kTile), "scales of shape ",
                  scale.sizes(), " do not fit a matrix of shape ", matrix.sizes());
      factors = factors.repeat_interleave(kTile, axis).narrow(axis, 0, matrix.size(axis));
    }
  }
  return matrix.to(at::kFloat).mul(factors.to(at::kFloat));
}

}  // namespace

Tensor mx_scaled(const Tensor& values, const Tensor& scales, std::int64_t axis) {
  axis = c10::maybe_wrap_dim(axis, values.dim());
  std::vector<std::int64_t> expected = values.sizes().vec();
  expected[axis] = at::ceil_div(expected[axis], 2 * kMxBlock);
  expected.push_back(2);
  TORCH_CHECK(scales.sizes() == expected && scales.element_size() == 1, "the MX scales of a ",
              values.sizes(), " tensor should be bytes of shape ", c10::IntArrayRef(expected),
              ", but got ", scales.dtype(), " of shape ", scales.sizes());
  const Tensor factors = scales.view(at::kFloat8_e8m0fnu).to(at::kFloat).movedim(-1, axis + 1);
  return values.to(at::kFloat)
      .mul(factors.flatten(axis, axis + 1)
               .repeat_interleave(kMxBlock, axis)
               .narrow(axis, 0, values.size(axis)));
}

Tensor scaled_product(const Tensor& a, const Tensor& scale_a, const Tensor& b,
                      const Tensor& scale_b) {
  return scaled(a, scale_a, -1).matmul(scaled(b, scale_b, -2));
}

}  // namespace foothill::rules
