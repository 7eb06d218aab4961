// Source: Ascend/op-plugin, op_plugin/ops/opapi/AddLayerNorm*.cpp and config/derivatives.yaml.

#include "rules/settings.h"
#include "vendor_ops/framework/checks.h"
#include "vendor_ops/norm/norm.h"

namespace foothill::vendor_ops {
namespace {

/// The mean and `rstd` have one last dimension, however many `gamma` has.
Shape layer_statistic_shape(const Arguments& args) {
  const at::Tensor x = args.tensor("x1");
  Shape shape = rstd_shape(args, x);
  shape.sizes.resize(batch_dims(args, x) + 1);
  return shape;
}

Shapes infer_add_layer_norm(const Arguments& args) {
  const at::Tensor x = args.tensor("x1");
  const bool is_mixed = x.scalar_type() != args.tensor("x2").scalar_type();
  const Shape sum(x.sym_sizes(), is_mixed ? compute_dtype(x) : x.scalar_type());
  const Shape statistic = layer_statistic_shape(args);
  return {sum, statistic, statistic, sum};
}

void validate_addends(const Arguments& args) {
  validate_norm(args, "x1");
  check_floats(args, "x2");
  require_shape(args, "x2", args.tensor("x1").sizes());
}

/// The kernel mixes float32 with one narrower dtype, which the weights have only if both addends
/// do. Source: hicann/ops-nn, norm/add_layer_norm/op_host/add_layer_norm_def.cpp.
void limit_add_layer_norm_dtypes(const Arguments& args) {
  const at::ScalarType first = args.tensor("x1").scalar_type();
  const bool is_mixed = first != args.tensor("x2").scalar_type();
  if (first != at::kFloat) {
    limit_dtype(args, "x2", {first, at::kFloat});
  }
  limit_dtype(args, "gamma", {is_mixed ? at::kFloat : first, at::kFloat});
  limit_dtype(args, "beta", {args.tensor("gamma").scalar_type()});
}

void validate_add_layer_norm(Arguments& args) {
  validate_addends(args);
  require_shape(args, "beta", args.tensor("gamma").sizes());
  if (!rules::settings::compiles_just_in_time()) {
    limit_add_layer_norm_dtypes(args);
  }
}

Tensors add_layer_norm(const Arguments& args) {
  const at::Tensor sum = upcast(args.tensor("x1")).add(args.tensor("x2"));
  const at::Tensor mean = normalized_mean(args, sum);
  const Tensors scaled = rms_normalize(args, sum.sub(mean), args.tensor("gamma"));
  return {scaled[0].add_(args.tensor("beta")), mean, scaled[1], sum};
}

Shapes infer_add_layer_norm_backward(const Arguments& args) {
  const at::Tensor x = args.tensor("x1");
  const Shape weight(args.tensor("gamma").sym_sizes(), compute_dtype(x));
  return {Shape(x), Shape(x), weight, weight};
}

void validate_add_layer_norm_backward(Arguments& args) {
  validate_addends(args);
  const Shape statistic = layer_statistic_shape(args);
  require_shape(args, "mean", C10_AS_INTARRAYREF_SLOW(statistic.sizes));
  require_shape(args, "rstd", C10_AS_INTARRAYREF_SLOW(statistic.sizes));
  require_shape(args, "dy_opt", args.tensor("x1").sizes());
  require_shape(args, "dsum_opt", args.tensor("x1").sizes());
}

Tensors add_layer_norm_backward(const Arguments& args) {
  const at::Tensor gamma = args.tensor("gamma");
  const at::Tensor sum = upcast(args.tensor("x1")).add(args.tensor("x2"));
  const Shape kept = rstd_shape(args, sum);
  const at::Tensor rstd = args.tensor("rstd").reshape_symint(kept.sizes);
  const at::Tensor unit = sum.sub_(args.tensor("mean").reshape_symint(kept.sizes)).mul_(rstd);
  const at::Tensor given = args.tensor("dy_opt");
  const at::Tensor dy = given.defined() ? upcast(given) : unit.new_zeros(unit.sizes());
  const at::Tensor scaled = dy.mul(gamma);
  const at::Tensor dx = scaled.sub(normalized_mean(args, scaled))
                            .addcmul_(unit, normalized_mean(args, scaled.mul(unit)), -1)
                            .mul_(rstd);
  if (const at::Tensor dsum = args.tensor("dsum_opt"); dsum.defined()) {
    dx.add_(dsum);
  }
  return {dx, dx, dy.mul(unit).sum_to_size(gamma.sizes()), dy.sum_to_size(gamma.sizes())};
}

void define_add_layer_norm() {
  define({
      .schema = "npu_add_layer_norm(Tensor x1, Tensor x2, Tensor gamma, Tensor beta, "
                "float epsilon=1e-05, bool additional_output=False) "
                "-> (Tensor, Tensor, Tensor, Tensor)",
      .doc = "The layer norm of `x1 + x2`, its mean and `rstd` in float32, and that sum. The first "
             "and the last have gradients.",
      .infer = infer_add_layer_norm,
      .validate = validate_add_layer_norm,
      .compute = add_layer_norm,
      .sharding =
          [](const Arguments& args) {
            return along_leading_dims(batch_dims(args, args.tensor("x1")), {"x1", "x2"}, 4);
          },
      .derivative =
          Derivative{
              .op = "npu_add_layer_norm_backward",
              .gradients = {"dy_opt", "", "", "dsum_opt"},
              .inputs = {"x1", "x2", "gamma", "beta"},
              .save = [](const Arguments&, const Stack& results) -> std::vector<Named> {
                return {{"mean", results[1]}, {"rstd", results[2]}};
              },
          },
  });
  define({
      .schema = "npu_add_layer_norm_backward(Tensor? dy_opt, Tensor x1, Tensor x2, Tensor rstd, "
                "Tensor mean, Tensor gamma, Tensor? dsum_opt) -> (Tensor, Tensor, Tensor, Tensor)",
      .doc = "The gradients of `npu_add_layer_norm`, for `x1`, `x2`, `gamma` and `beta`.",
      .infer = infer_add_layer_norm_backward,
      .validate = validate_add_layer_norm_backward,
      .compute = add_layer_norm_backward,
  });
}

const Registration kAddLayerNorm(define_add_layer_norm);

}  // namespace
}  // namespace foothill::vendor_ops
