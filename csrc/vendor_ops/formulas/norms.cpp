// Sources: hicann/ops-nn, the manuals under norm/, and Ascend/op-plugin, op_plugin/ops/opapi.

#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/native_group_norm.h>

#include <numeric>

#include "vendor_ops/framework/formula.h"
#include "vendor_ops/norm/norm.h"

namespace foothill::vendor_ops {
namespace {

at::Tensor upcast_if_given(const at::Tensor& tensor) {
  return tensor.defined() ? upcast(tensor) : tensor;
}

std::vector<std::int64_t> dims_but(const at::Tensor& tensor, std::int64_t kept) {
  std::vector<std::int64_t> dims(tensor.dim());
  std::iota(dims.begin(), dims.end(), 0);
  dims.erase(dims.begin() + c10::maybe_wrap_dim(kept, tensor.dim()));
  return dims;
}

Stack deep_norm(const Arguments& args) {
  const at::Tensor sum =
      upcast(args.tensor("gx")).add(upcast(args.tensor("x")), args.number("alpha"));
  const at::Tensor mean = normalized_mean(args, sum);
  const at::Tensor centred = sum.sub(mean);
  const at::Tensor rstd =
      normalized_mean(args, centred.square()).add(args.number("epsilon")).rsqrt();
  const at::Tensor result = centred.mul(rstd).mul(args.tensor("gamma")).add(args.tensor("beta"));
  return {mean.detach(), rstd.detach(), like(args, "x", result)};
}

Stack gated_group_norm(const Arguments& args, std::int64_t groups, double epsilon, double slope) {
  const at::Tensor input = upcast(args.tensor("input")).contiguous();
  require(args, input.dim() > 1, "input should have a batch and channels");
  const auto sizes = input.sym_sizes();
  const c10::SymInt area =
      std::accumulate(sizes.begin() + 2, sizes.end(), c10::SymInt(1), std::multiplies());
  const auto [normed, mean, rstd] = at::native_group_norm_symint(
      input, upcast_if_given(args.tensor("weight")), upcast_if_given(args.tensor("bias")), sizes[0],
      sizes[1], area, groups, epsilon);
  return {like(args, "input", normed.mul(normed.mul(slope).sigmoid())),
          like(args, "input", mean.detach()), like(args, "input", rstd.detach())};
}

Stack group_norm_silu(const Arguments& args) {
  return gated_group_norm(args, args.integer("group"), args.number("eps"), 1);
}

Stack group_norm_swish(const Arguments& args) {
  return gated_group_norm(args, args.integer("num_groups"),
                          args["eps"].toOptional<double>().value_or(1e-5),
                          args["swish_scale"].toOptional<double>().value_or(1));
}

Stack add_rms_norm_v2_functional(const Arguments& args) {
  const Stack results = call_op("npu_add_rms_norm", args);
  return {results[1], results[0], results[2]};
}

Stack add_rms_norm_v2(const Arguments& args) {
  const Stack results = add_rms_norm_v2_functional(args);
  args.tensor("x1").copy_(results[1].toTensor());
  args.tensor("x2").copy_(results[2].toTensor());
  return {results[0]};
}

/// `mean` and `invstd` are really each rank's `channel_sums`.
Stack statistics_of_ranks(const Arguments& args) {
  const at::Tensor count = upcast(args.tensor("counts")).sum();
  const at::Tensor mean = upcast(args.tensor("mean")).sum(0).div(count);
  const at::Tensor variance = upcast(args.tensor("invstd")).sum(0).div(count).sub(mean.square());
  for (const auto& [name, now] :
       {std::pair("running_mean", mean), std::pair("running_var", variance)}) {
    if (const at::Tensor running = args.tensor(name); running.defined()) {
      running.detach().copy_(upcast(running).lerp(now, args.number("momentum")).detach());
    }
  }
  return {like(args, "mean", mean), like(args, "mean", variance.add(args.number("eps")).rsqrt())};
}

Stack channel_sums(const Arguments& args) {
  const at::Tensor input = upcast(args.tensor("input"));
  require(args, input.dim() > 1, "The dim input tensor [self] must more than 1.");
  return {input.sum(dims_but(input, 1)), input.square().sum(dims_but(input, 1))};
}

/// A slice whose norm is too large became `x · maxnorm / (norm + 1e-7)`.
Stack renorm_backward(const Arguments& args) {
  const at::Tensor x = upcast(args.tensor("self"));
  const at::Tensor grad = upcast(args.tensor("grad"));
  require(args, x.dim() > 1, "self should have at least two dimensions");
  const double p = args.number("p");
  const std::vector<std::int64_t> others = dims_but(x, args.integer("dim"));
  const at::Tensor norm = at::linalg_vector_norm(x, p, others, /*keepdim=*/true);
  const at::Tensor largest = x.abs().eq(norm);
  const at::Tensor share = std::isinf(p) ? largest.div(largest.sum(others, /*keepdim=*/true))
                                         : x.abs().div(norm).pow(p - 1).masked_fill(x.eq(0), 0);
  const at::Tensor inverse = norm.add(1e-7).reciprocal();
  const at::Tensor through_norm =
      x.sign().mul(share).mul(grad.mul(x).sum(others, /*keepdim=*/true));
  const at::Tensor scaled =
      grad.sub(through_norm.mul(inverse)).mul(inverse).mul(args.number("maxnorm"));
  return {like(args, "self", scaled.where(norm.gt(args.number("maxnorm")), grad))};
}

void define_norm_formulas() {
  define({
      .schema = "npu_deep_norm(Tensor x, Tensor gx, Tensor beta, Tensor gamma, float alpha=0.3, "
                "float epsilon=1e-06) -> (Tensor, Tensor, Tensor)",
      .doc = "The mean, `rstd` and layer norm of `alpha·x + gx`.",
      .formula = deep_norm,
  });
  define({
      .schema = "npu_group_norm_silu(Tensor input, Tensor? weight, Tensor? bias, int group, "
                "float eps=1e-05) -> (Tensor, Tensor, Tensor)",
      .doc = "`silu` of a group norm, and each group's mean and `rstd`.",
      .formula = group_norm_silu,
  });
  define({
      .schema = "npu_group_norm_swish(Tensor input, int num_groups, Tensor weight, Tensor bias, "
                "float? eps=1e-05, float? swish_scale=1.0) -> (Tensor, Tensor, Tensor)",
      .doc = "`y·sigmoid(swish_scale·y)` of a group norm, and each group's mean and `rstd`.",
      .formula = group_norm_swish,
  });
  define({
      .schema = "npu_add_rms_norm_v2(Tensor(a!) x1, Tensor(b!) x2, Tensor gamma, "
                "float epsilon=1e-06) -> Tensor",
      .doc = "`npu_add_rms_norm` in place: `x1` gets the norm and `x2` the sum. Returns `rstd`.",
      .formula = add_rms_norm_v2,
  });
  define({
      .schema = "npu_add_rms_norm_v2_functional(Tensor x1, Tensor x2, Tensor gamma, "
                "float epsilon=1e-06) -> (Tensor, Tensor, Tensor)",
      .doc = "`rstd`, the norm and the sum of `npu_add_rms_norm`.",
      .formula = add_rms_norm_v2_functional,
  });
  define({
      .schema = "batch_norm_reduce(Tensor input, float eps) -> (Tensor, Tensor)",
      .doc = "Each channel's sum, and its sum of squares, in float32.",
      .formula = channel_sums,
  });
  define({
      .schema = "npu_renorm_backward(Tensor grad, Tensor self, Scalar p, int dim, Scalar maxnorm) "
                "-> Tensor",
      .doc = "The gradient of `renorm`.",
      .formula = renorm_backward,
  });
  define({
      .schema = "batch_norm_gather_stats_update(Tensor input, Tensor mean, Tensor invstd, "
                "Tensor? running_mean, Tensor? running_var, float momentum, float eps, "
                "Tensor counts) -> (Tensor, Tensor)",
      .doc =
          "The mean and `invstd` over all ranks' `batch_norm_reduce`. It updates the running ones.",
      .formula = statistics_of_ranks,
  });
}

const Registration kNormFormulas(define_norm_formulas);

}  // namespace
}  // namespace foothill::vendor_ops
