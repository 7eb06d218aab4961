#include "vendor_ops/rope/rotation.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>

#include "vendor_ops/framework/checks.h"

namespace foothill::vendor_ops {

at::Tensor rope(const at::Tensor& x, const at::Tensor& cos, const at::Tensor& sin,
                RopePairs pairs) {
  const std::int64_t width = cos.size(-1);
  const at::Tensor part = upcast(x.narrow(-1, 0, width));
  // The two channels of a pair are `distance` apart.
  const std::int64_t distance =
      pairs == RopePairs::kNeighbours ? 1 : width / (pairs == RopePairs::kHalves ? 2 : 4);
  const Tensors sides = part.unflatten(-1, {width / distance / 2, 2, distance}).unbind(-2);
  const at::Tensor turned =
      at::stack({sides[1].neg(), sides[0]}, -2).flatten(-3).mul_(sin).addcmul_(part, cos);
  return width == x.size(-1) ? turned : at::cat({turned, x.slice(-1, width)}, -1);
}

at::Tensor deinterleaved_rope(const at::Tensor& x, const at::Tensor& cos, const at::Tensor& sin) {
  return rope(x.unflatten(-1, {x.size(-1) / 2, 2}).mT().flatten(-2), cos, sin, RopePairs::kHalves);
}

}  // namespace foothill::vendor_ops
