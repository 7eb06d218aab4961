#include "vendor_ops/norm/norm.h"

#include <algorithm>
#include <numeric>

#include "vendor_ops/framework/checks.h"

namespace foothill::vendor_ops {

std::int64_t batch_dims(const Arguments& args, const at::Tensor& x) {
  const at::Tensor gamma = args.tensor("gamma");
  require(args, gamma.dim() > 0, "gamma should have at least one dimension.");
  require(args, gamma.dim() <= x.dim(), "The gamma shape should not be bigger than self shape.");
  return x.dim() - gamma.dim();
}

at::Tensor normalized_mean(const Arguments& args, const at::Tensor& x) {
  std::vector<std::int64_t> dims(args.tensor("gamma").dim());
  std::iota(dims.begin(), dims.end(), batch_dims(args, x));
  return x.mean(dims, /*keepdim=*/true);
}

Shape rstd_shape(const Arguments& args, const at::Tensor& x) {
  Shape shape(x.sym_sizes(), compute_dtype(x));
  std::fill(shape.sizes.begin() + batch_dims(args, x), shape.sizes.end(), 1);
  return shape;
}

void validate_norm(const Arguments& args, std::string_view input) {
  const at::Tensor x = args.tensor(input);
  check_floats(args, input);
  require_shape(args, "gamma", x.sizes().slice(batch_dims(args, x)));
}

Tensors rms_normalize(const Arguments& args, const at::Tensor& x, const at::Tensor& scale) {
  const at::Tensor input = upcast(x);
  const at::Tensor rstd =
      normalized_mean(args, input.square()).add_(args.number("epsilon")).rsqrt_();
  return {input.mul(rstd).mul_(scale), rstd};
}

}  // namespace foothill::vendor_ops
