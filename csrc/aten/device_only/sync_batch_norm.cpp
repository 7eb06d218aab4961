// The steps of SyncBatchNorm, which PyTorch has for accelerators only.

#include <ATen/TensorOperators.h>
#include <ATen/ops/full.h>
#include <ATen/ops/var_mean.h>

#include "aten/register.h"
#include "rules/check_depth.h"

namespace foothill::aten {
namespace {

using at::Tensor;
using MaybeTensor = std::optional<Tensor>;

/// Null for a tensor that is absent in either of its two ways.
const Tensor* given(const MaybeTensor& tensor) {
  return tensor && tensor->defined() ? &*tensor : nullptr;
}

Tensor scaled(const Tensor& invstd, const MaybeTensor& weight) {
  const Tensor* const factor = given(weight);
  return factor == nullptr ? invstd : invstd * *factor;
}

/// Statistics of half-precision inputs are kept in float32.
Tensor widened(const Tensor& tensor) {
  return tensor.to(c10::promoteTypes(tensor.scalar_type(), at::kFloat));
}

at::DimVector all_but_channels(const Tensor& input) {
  at::DimVector dims{0};
  for (std::int64_t dim = 2; dim < input.dim(); ++dim) {
    dims.push_back(dim);
  }
  return dims;
}

/// Shapes one value per channel so that it broadcasts over `input`.
Tensor over(const Tensor& input, const Tensor& per_channel) {
  at::DimVector shape(input.dim(), 1);
  shape[1] = input.size(1);
  return per_channel.reshape(shape);
}

std::tuple<Tensor, Tensor> stats(const Tensor& input, double eps) {
  const auto [variance, mean] =
      at::var_mean(widened(input), all_but_channels(input), /*unbiased=*/false);
  return {mean, (variance + eps).rsqrt()};
}

Tensor normalize(const Tensor& input, const MaybeTensor& weight, const MaybeTensor& bias,
                 const Tensor& mean, const Tensor& invstd, double /*eps*/) {
  Tensor output = widened(input) - over(input, mean);
  output.mul_(over(input, scaled(invstd, weight)));
  if (const Tensor* shift = given(bias)) {
    output.add_(over(input, *shift));
  }
  return output.to(input.scalar_type());
}

Tensor& normalize_out(const Tensor& input, const MaybeTensor& weight, const MaybeTensor& bias,
                      const Tensor& mean, const Tensor& invstd, double eps, Tensor& out) {
  out.resize_(input.sizes()).copy_(normalize(input, weight, bias, mean, invstd, eps));
  return out;
}

/// `means` and `invstds` have one row per rank.
std::tuple<Tensor, Tensor> gather_with_counts(const Tensor& /*input*/, const Tensor& means,
                                              const Tensor& invstds,
                                              const MaybeTensor& running_mean,
                                              const MaybeTensor& running_var, double momentum,
                                              double eps, const Tensor& counts) {
  const Tensor weights = counts.to(means.scalar_type()).reshape({-1, 1});
  const Tensor total = weights.sum();
  const Tensor mean = (means * weights).sum(0) / total;
  const Tensor spreads = invstds.pow(-2) - eps + (means - mean).square();
  // A rank with an empty batch sends an invstd of 0.
  const Tensor squares = (spreads.masked_fill(weights == 0, 0) * weights).sum(0);
  if (const Tensor* running = given(running_mean)) {
    running->mul_(1 - momentum).add_(mean, momentum);
  }
  if (const Tensor* running = given(running_var)) {
    running->mul_(1 - momentum).add_(squares / (total - 1), momentum);
  }
  return {mean, (squares / total + eps).rsqrt()};
}

std::tuple<Tensor, Tensor> gather(const Tensor& input, const Tensor& means, const Tensor& invstds,
                                  const MaybeTensor& running_mean, const MaybeTensor& running_var,
                                  double momentum, double eps, std::int64_t count) {
  return gather_with_counts(input, means, invstds, running_mean, running_var, momentum, eps,
                            at::full({means.size(0)}, count, means.options()));
}

std::tuple<Tensor, Tensor, Tensor, Tensor> backward_reduce(const Tensor& grad, const Tensor& input,
                                                           const Tensor& mean, const Tensor& invstd,
                                                           const MaybeTensor& weight,
                                                           bool for_input, bool for_weight,
                                                           bool for_bias) {
  const at::DimVector dims = all_but_channels(input);
  const Tensor sum_dy = widened(grad).sum(dims);
  const Tensor sum_dy_xmu = (widened(grad) * (widened(input) - over(input, mean))).sum(dims);
  const at::ScalarType type = (given(weight) != nullptr ? *given(weight) : sum_dy).scalar_type();
  return {for_input ? sum_dy : Tensor(), for_input ? sum_dy_xmu : Tensor(),
          for_weight ? (sum_dy_xmu * invstd).to(type) : Tensor(),
          for_bias ? sum_dy.to(type, /*non_blocking=*/false, /*copy=*/true) : Tensor()};
}

Tensor backward_elements(const Tensor& grad, const Tensor& input, const Tensor& mean,
                         const Tensor& invstd, const MaybeTensor& weight, const Tensor& sum_dy,
                         const Tensor& sum_dy_xmu, const Tensor& counts) {
  const Tensor total = counts.sum();
  const Tensor slope = over(input, invstd.square() * sum_dy_xmu / total);
  Tensor result = widened(grad) - over(input, sum_dy / total);
  result.sub_((widened(input) - over(input, mean)) * slope);
  result.mul_(over(input, scaled(invstd, weight)));
  return result.to(input.scalar_type());
}

}  // namespace

void register_sync_batch_norm(torch::Library& library) {
  library.impl("batch_norm_stats", TORCH_FN(rules::Exempt<stats>::call));
  library.impl("batch_norm_elemt", TORCH_FN(rules::Exempt<normalize>::call));
  library.impl("batch_norm_elemt.out", TORCH_FN(rules::Exempt<normalize_out>::call));
  library.impl("batch_norm_gather_stats", TORCH_FN(rules::Exempt<gather>::call));
  library.impl("batch_norm_gather_stats_with_counts",
               TORCH_FN(rules::Exempt<gather_with_counts>::call));
  library.impl("batch_norm_backward_reduce", TORCH_FN(rules::Exempt<backward_reduce>::call));
  library.impl("batch_norm_backward_elemt", TORCH_FN(rules::Exempt<backward_elements>::call));
}

}  // namespace foothill::aten
