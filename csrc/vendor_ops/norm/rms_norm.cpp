#include "rules/settings.h"
#include "vendor_ops/framework/checks.h"
#include "vendor_ops/norm/norm.h"

namespace foothill::vendor_ops {
namespace {

Shapes infer_rms_norm(const Arguments& args) {
  const at::Tensor x = args.tensor("self");
  return {Shape(x), rstd_shape(args, x)};
}

void validate_rms_norm(Arguments& args) {
  validate_norm(args, "self");
  limit_dtype(args, "gamma", {args.tensor("self").scalar_type(), at::kFloat});
  // Source: hicann/ops-nn, norm/rms_norm/op_host/rms_norm_def.cpp.
  if (runs_on({&chip::k310P, &chip::k910A}) && !rules::settings::compiles_just_in_time()) {
    limit_dtype(args, "gamma", {args.tensor("self").scalar_type()});
  }
}

Shapes infer_add_rms_norm(const Arguments& args) {
  const at::Tensor x = args.tensor("x1");
  return {Shape(x), rstd_shape(args, x), Shape(x)};
}

void validate_add_rms_norm(Arguments& args) {
  const at::Tensor x = args.tensor("x1");
  validate_norm(args, "x1");
  require_shape(args, "x2", x.sizes());
  limit_dtype(args, "x2", {x.scalar_type()});
  limit_dtype(args, "gamma", {x.scalar_type()});
}

Tensors add_rms_norm(const Arguments& args) {
  const at::Tensor sum = args.tensor("x1").add(args.tensor("x2"));
  Tensors results = rms_normalize(args, sum, args.tensor("gamma"));
  results.push_back(sum);
  return results;
}

Shapes infer_rms_norm_backward(const Arguments& args) {
  const at::Tensor x = args.tensor("self");
  return {Shape(x), Shape(args.tensor("gamma").sym_sizes(), compute_dtype(x))};
}

void validate_rms_norm_backward(Arguments& args) {
  const at::Tensor x = args.tensor("self");
  require_shape(args, "rstd", C10_AS_INTARRAYREF_SLOW(rstd_shape(args, x).sizes));
  require_shape(args, "dy", x.sizes());
  validate_norm(args, "self");
}

Tensors rms_norm_backward(const Arguments& args) {
  const at::Tensor gamma = args.tensor("gamma");
  const at::Tensor rstd = args.tensor("rstd");
  const at::Tensor dy = upcast(args.tensor("dy"));
  const at::Tensor unit = upcast(args.tensor("self")).mul(rstd);
  const at::Tensor scaled = dy.mul(gamma);
  const at::Tensor along = normalized_mean(args, scaled.mul(unit));
  return {scaled.addcmul_(unit, along, -1).mul_(rstd), dy.mul(unit).sum_to_size(gamma.sizes())};
}

void define_rms_norm() {
  define({
      .schema = "npu_rms_norm(Tensor self, Tensor gamma, float epsilon=1e-06) -> (Tensor, Tensor)",
      .doc = "`x·rstd·gamma`, and `rstd` in float32, over the axes that `gamma` spans.",
      .infer = infer_rms_norm,
      .validate = validate_rms_norm,
      .compute =
          [](const Arguments& args) {
            return rms_normalize(args, args.tensor("self"), args.tensor("gamma"));
          },
      .sharding =
          [](const Arguments& args) {
            return along_leading_dims(batch_dims(args, args.tensor("self")), {"self"}, 2);
          },
      .derivative =
          Derivative{
              .op = "npu_rms_norm_backward",
              .gradients = {"dy"},
              .inputs = {"self", "gamma"},
              .save = [](const Arguments&, const Stack& results) -> std::vector<Named> {
                return {{"rstd", results[1]}};
              },
          },
  });
  define({
      .schema = "npu_rms_norm_backward(Tensor dy, Tensor self, Tensor gamma, Tensor rstd) "
                "-> (Tensor, Tensor)",
      .doc = "The gradients of `npu_rms_norm`, for `self` and `gamma`.",
      .infer = infer_rms_norm_backward,
      .validate = validate_rms_norm_backward,
      .compute = rms_norm_backward,
      .sharding =
          [](const Arguments& args) {
            return along_leading_dims(batch_dims(args, args.tensor("self")), {"dy", "self", "rstd"},
                                      1, /*summed_results=*/1);
          },
  });
  define({
      .schema = "npu_add_rms_norm(Tensor x1, Tensor x2, Tensor gamma, float epsilon=1e-06) "
                "-> (Tensor, Tensor, Tensor)",
      .doc = "The results of `npu_rms_norm` for `x1 + x2`, and that sum.",
      .infer = infer_add_rms_norm,
      .validate = validate_add_rms_norm,
      .compute = add_rms_norm,
      .sharding =
          [](const Arguments& args) {
            return along_leading_dims(batch_dims(args, args.tensor("x1")), {"x1", "x2"}, 3);
          },
      .refuses_backward = true,
  });
}

const Registration kRmsNorm(define_rms_norm);

}  // namespace
}  // namespace foothill::vendor_ops
