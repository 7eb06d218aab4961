// Sources: Ascend/op-plugin, op_plugin/ops/opapi/AddRmsNormQuantKernelOpApi.cpp and
// AddRmsNormDynamicQuantKernelNpuOpApi.cpp, and the manual's pages for the two ops.

#include <array>

#include "vendor_ops/framework/checks.h"
#include "vendor_ops/norm/norm.h"
#include "vendor_ops/quant/quantization.h"

namespace foothill::vendor_ops {
namespace {

void validate_normed_sum(const Arguments& args) {
  const at::Tensor x1 = args.tensor("x1");
  check_halves(args, "x1");
  validate_norm(args, "x1");
  require_shape(args, "x2", x1.sizes());
  require_shape(args, "beta", args.tensor("gamma").sizes());
  for (const std::string_view name : {"x2", "gamma", "beta"}) {
    limit_dtype(args, name, {x1.scalar_type()});
  }
}

struct NormedSum {
  explicit NormedSum(const Arguments& args)
      : sum(upcast(args.tensor("x1")).add(args.tensor("x2"))),
        normed(rms_normalize(args, sum, args.tensor("gamma"))[0]) {
    if (const at::Tensor beta = args.tensor("beta"); beta.defined()) {
      normed.add_(beta);
    }
  }

  at::Tensor sum;
  at::Tensor normed;
};

Shapes infer_norm_quant(const Arguments& args) {
  const at::Tensor x1 = args.tensor("x1");
  const Shape quantized(x1.sym_sizes(), QuantTarget::named(args, "dst_type").dtype);
  return {quantized, quantized, Shape(x1)};
}

/// Source: hicann/ops-nn, aclnn_add_rms_norm_quant_v2.cpp, which casts a float16 `scales1` and an
/// int8 `zero_points1`, and has another kernel for one scale and one zero point.
void limit_norm_quant(const Arguments& args) {
  limit_dtype(args, "scales1", {at::kFloat, at::kBFloat16, at::kHalf});
  limit_dtype(args, "zero_points1", {at::kInt, at::kBFloat16, at::kChar});
  limit_dtype(args, "scales2", {at::kFloat, at::kBFloat16});
  limit_dtype(args, "zero_points2", {at::kInt, at::kBFloat16});
  const auto is_single = [&](std::string_view name) {
    return !args[name].isNone() && args.tensor(name).numel() == 1;
  };
  if (is_single("scales1") && is_single("zero_points1") && !args["beta"].isNone() &&
      args["scales2"].isNone() && args.flag("div_mode")) {
    return;
  }
  const at::Tensor gamma = args.tensor("gamma");
  for (const std::string_view name : {"scales1", "zero_points1", "scales2", "zero_points2"}) {
    const at::Tensor factor = args.tensor(name);
    limit(args, !factor.defined() || factor.sizes() == gamma.sizes(), name,
          " should have the shape of gamma, which is ", gamma.sizes());
  }
}

void validate_norm_quant(Arguments& args) {
  require(args, args.integer("axis") == -1, "axis only support -1.");
  const QuantTarget target = QuantTarget::named(args, "dst_type");
  target.validate(args);
  require(args, target.dtype != at::kInt, "dst_type should have 8 bits");
  validate_normed_sum(args);
  for (const std::string_view name : {"scales1", "zero_points1", "scales2", "zero_points2"}) {
    require_numel(args, name, {args.tensor("gamma").numel(), 1});
  }
  if (has_910b_limits() && args.tensor("x1").numel() > 0) {
    limit_norm_quant(args);
  }
}

Tensors norm_quant(const Arguments& args) {
  const NormedSum x(args);
  const auto like_gamma = [&](const at::Tensor& factor) {
    return factor.numel() == 1 ? factor.flatten() : factor.reshape(args.tensor("gamma").sizes());
  };
  const auto quantized = [&](const at::Tensor& scales, const at::Tensor& zero_points) {
    if (!scales.defined()) {
      return x.normed.new_zeros(x.normed.sizes());
    }
    const at::Tensor scaled =
        args.flag("div_mode") ? x.normed.div(like_gamma(scales)) : x.normed.mul(like_gamma(scales));
    return QuantTarget::named(args, "dst_type")
        .round(zero_points.defined() ? scaled.add_(like_gamma(zero_points)) : scaled);
  };
  return {quantized(args.tensor("scales1"), args.tensor("zero_points1")),
          quantized(args.tensor("scales2"), args.tensor("zero_points2")), x.sum};
}

constexpr std::array<std::string_view, 2> kSmoothScales = {"smooth_scale1", "smooth_scale2"};

/// Which of the two quantized results are wanted.
std::array<bool, 2> wanted_results(const Arguments& args) {
  if (args["output_mask"].isNone()) {
    return {true, !args[kSmoothScales[0]].isNone() && !args[kSmoothScales[1]].isNone()};
  }
  const c10::List<bool> mask = args["output_mask"].toBoolList();
  require(args, mask.size() == 2 && (mask.get(0) || mask.get(1)),
          "When the output_mask is not empty, at least one of y1 and y2 must be output.");
  return {mask.get(0), mask.get(1)};
}

Shapes infer_norm_dynamic_quant(const Arguments& args) {
  const at::Tensor x1 = args.tensor("x1");
  require(args, 2 <= x1.dim() && x1.dim() <= 8, "The x1 should be in 2~8D");
  const Shape quantized = QuantTarget::named(args, "y_dtype").shape(args, x1.sym_sizes());
  // A result that is not wanted has no dimensions.
  Shapes shapes = {Shape({}, quantized.dtype), Shape({}, quantized.dtype), Shape(x1),
                   Shape({}, at::kFloat), Shape({}, at::kFloat)};
  const std::array<bool, 2> wanted = wanted_results(args);
  for (std::size_t which = 0; which < wanted.size(); ++which) {
    if (wanted[which]) {
      shapes[which] = quantized;
      shapes[3 + which] = row_scales_shape(x1);
    }
  }
  return shapes;
}

void validate_norm_dynamic_quant(Arguments& args) {
  QuantTarget::named(args, "y_dtype").validate(args);
  require_rank(args, "gamma", 1);
  validate_normed_sum(args);
  const std::array<bool, 2> wanted = wanted_results(args);
  for (std::size_t which = 0; which < wanted.size(); ++which) {
    const std::string_view name = kSmoothScales[which];
    require_shape(args, name, args.tensor("gamma").sizes());
    limit_dtype(args, name, {args.tensor("x1").scalar_type()});
    limit(args, wanted[which] || args[name].isNone(), name, " is given, so y", which + 1,
          " should be among the outputs");
  }
}

Tensors norm_dynamic_quant(const Arguments& args) {
  const NormedSum x(args);
  const at::Tensor zero = x.sum.new_zeros({});
  Tensors results = {zero, zero, x.sum, zero, zero};
  const std::array<bool, 2> wanted = wanted_results(args);
  for (std::size_t which = 0; which < wanted.size(); ++which) {
    if (wanted[which]) {
      const at::Tensor smooth = args.tensor(kSmoothScales[which]);
      const Tensors rounded = QuantTarget::named(args, "y_dtype")
                                  .round_rows(smooth.defined() ? x.normed.mul(smooth) : x.normed);
      results[which] = rounded[0];
      results[3 + which] = rounded[1];
    }
  }
  return results;
}

void define_add_rms_norm_quant() {
  define({
      .schema = "npu_add_rms_norm_quant(Tensor x1, Tensor x2, Tensor gamma, Tensor scales1, "
                "Tensor? zero_points1, Tensor? beta=None, Tensor? scales2=None, "
                "Tensor? zero_points2=None, *, int axis=-1, float epsilon=1e-06, "
                "bool div_mode=True, int? dst_type=None) -> (Tensor, Tensor, Tensor)",
      .doc = "The RMS norm of `x1 + x2`, quantized as by `npu_quantize` with one or two sets of "
             "scales, and the sum.",
      .chips = a2_and_later_or_310p(),
      .infer = infer_norm_quant,
      .validate = validate_norm_quant,
      .compute = norm_quant,
  });
  define({
      .schema = "npu_add_rms_norm_dynamic_quant(Tensor x1, Tensor x2, Tensor gamma, *, "
                "Tensor? smooth_scale1=None, Tensor? smooth_scale2=None, Tensor? beta=None, "
                "float epsilon=1e-6, bool[2]? output_mask=None, int? y_dtype=None) -> (Tensor, "
                "Tensor, Tensor, Tensor, Tensor)",
      .doc = "The RMS norm of `x1 + x2`, quantized once or twice as by `npu_dynamic_quant`, the "
             "sum, and the scales.",
      .chips = a2_and_later(),
      .infer = infer_norm_dynamic_quant,
      .validate = validate_norm_dynamic_quant,
      .compute = norm_dynamic_quant,
  });
}

const Registration kAddRmsNormQuant(define_add_rms_norm_quant);

}  // namespace
}  // namespace foothill::vendor_ops
