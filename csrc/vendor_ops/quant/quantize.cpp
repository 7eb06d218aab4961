// Sources: Ascend/op-plugin, op_plugin/ops/opapi/QuantizeKernelNpuOpApi.cpp and
// DynamicQuantKernelNpuOpApi.cpp; hicann/ops-nn, quant/quantize, quant/ascend_quant_v2 and
// quant/dynamic_quant.

#include "vendor_ops/framework/checks.h"
#include "vendor_ops/quant/quantization.h"

namespace foothill::vendor_ops {
namespace {

/// The two values of `div_mode` are two kernels. To the one that multiplies, int32 is packed int4.
QuantTarget static_target(const Arguments& args) {
  const QuantTarget target = QuantTarget::named(args, "dtype");
  return target.dtype == at::kInt && !args.flag("div_mode") ? kInt4Target : target;
}

/// The axis that the scales run along. The kernel that multiplies takes the last, unless told -2.
std::int64_t scaled_axis(const Arguments& args) {
  const std::int64_t axis = args.integer("axis");
  return args.flag("div_mode") || axis < -1 ? axis : -1;
}

/// Source: aclnn_quantize.cpp.
void limit_divisors(const Arguments& args) {
  const at::Tensor zero_points = args.tensor("zero_points");
  limit_dtype(args, "zero_points", {at::kChar, at::kByte, at::kInt, at::kBFloat16});
  limit(args, !zero_points.defined() || zero_points.dim() == 1,
        "Input zeroPoints shape only support 1 dimension.");
  if (args.tensor("scales").scalar_type() == at::kBFloat16 ||
      (zero_points.defined() && zero_points.scalar_type() == at::kBFloat16)) {
    for (const std::string_view name : {"self", "scales", "zero_points"}) {
      limit_dtype(args, name, {at::kBFloat16});
    }
  }
}

/// Source: aclnn_ascend_quant_v3.cpp.
void limit_multipliers(const Arguments& args) {
  const at::Tensor self = args.tensor("self");
  const at::Tensor scales = args.tensor("scales");
  const at::Tensor zero_points = args.tensor("zero_points");
  limit(args, self.element_size() != 2 || scales.scalar_type() == self.scalar_type(),
        "dtype of input x:", self.scalar_type(),
        " is not compatible with scale:", scales.scalar_type(),
        ". Without div_mode they should be the same.");
  limit_dtype(args, "zero_points", {scales.scalar_type()});
  limit(args, scales.dim() == 1 || scales.dim() == self.dim(),
        "scale dimNum must be same as x dimNum or 1.");
  limit(args, !zero_points.defined() || zero_points.sizes() == scales.sizes(),
        "zero_points should have the shape of scales, which is ", scales.sizes());
}

void validate_quantize(Arguments& args) {
  const at::Tensor self = args.tensor("self");
  const at::Tensor scales = args.tensor("scales");
  const QuantTarget target = static_target(args);
  target.validate(args);
  check_floats(args, "self");
  check_floats(args, "scales");
  if (args.flag("div_mode")) {
    limit(args, !target.is_int4,
          "Param (dtype) must be Int8, UInt8, Int32, HiFloat8, Float8_e4m3fn, Float8_e5m2");
    limit(args, scales.dim() == 1, "Input scales shape only support 1 dimension.");
  } else {
    limit(args, target.dtype != at::kByte, "without div_mode, dtype cannot be uint8");
    limit(args, scaled_axis(args) >= -2, "invalid axis: ", scaled_axis(args),
          ", axis must be one of last two dimensions of x");
  }
  if (scales.numel() != 1) {
    require_numel(args, "scales", {1, self.size(scaled_axis(args))});
  }
  require_numel(args, "zero_points", {scales.numel()});
  if (has_910b_limits()) {
    if (args.flag("div_mode")) {
      limit_divisors(args);
    } else {
      limit_multipliers(args);
    }
  }
}

Tensors quantize(const Arguments& args) {
  const at::Tensor self = upcast(args.tensor("self"));
  const auto along_axis = [&](const at::Tensor& factor) {
    std::vector<std::int64_t> shape(self.dim(), 1);
    if (factor.numel() != 1) {
      shape[c10::maybe_wrap_dim(scaled_axis(args), self.dim())] = factor.numel();
    }
    return factor.reshape(shape);
  };
  const at::Tensor scales = along_axis(args.tensor("scales"));
  const at::Tensor scaled = args.flag("div_mode") ? self.div(scales) : self.mul(scales);
  if (const at::Tensor zero_points = args.tensor("zero_points"); zero_points.defined()) {
    scaled.add_(along_axis(zero_points));
  }
  return {static_target(args).round(scaled)};
}

bool is_by_column(const Arguments& args) {
  return args.text("quant_mode") == "perchannel";
}

Shapes infer_dynamic_quant(const Arguments& args) {
  const at::Tensor input = args.tensor("input");
  require(args, input.dim() > 1, "Input shape dim should be greater than 1");
  require_one_of(args, "quant_mode", {"pertoken", "perchannel", "pertensor"});
  Shape scales = row_scales_shape(input);
  if (is_by_column(args)) {
    scales.sizes.back() = input.sym_size(-1);
  } else if (args.text("quant_mode") == "pertensor") {
    scales.sizes = {1};
  }
  return {QuantTarget::named(args, "dst_type").shape(args, input.sym_sizes()), scales};
}

void validate_dynamic_quant(Arguments& args) {
  const at::Tensor input = args.tensor("input");
  const QuantTarget target = QuantTarget::named(args, "dst_type");
  target.validate(args);
  require(args, target.lowest < 0 && (target.dtype != at::kInt || target.is_int4),
          "dst_type should be int8 or quint4x2, but got ", target.dtype);
  const bool is_plain = args.text("quant_mode") == "pertoken" && args.number("dst_type_max") == 0;
  limit(args, is_plain || runs_on(only_950()),
        "aclnnDynamicQuantV3 only support socVersion Ascend950");
  not_implemented_if(args, args.number("dst_type_max") != 0, "dst_type_max");
  check_halves(args, "input");
  limit_dtype(args, "smooth_scales", {input.scalar_type()});
  if (const at::Tensor ends = args.tensor("group_index"); ends.defined()) {
    require_rank(args, "group_index", 1);
    require_dtype(args, "group_index", {at::kInt, at::kLong});
    require_shape(args, "smooth_scales", {ends.size(0), input.size(-1)});
    // Source: dynamic_quant_tiling.cpp. The aclnn function lets int64 pass, and does not cast it.
    if (!args["smooth_scales"].isNone()) {
      limit_dtype(args, "group_index", {at::kInt});
    }
  } else {
    require_shape(args, "smooth_scales", {input.size(is_by_column(args) ? -2 : -1)});
  }
}

at::Tensor smoothed(const Arguments& args) {
  at::Tensor input = upcast(args.tensor("input"));
  const at::Tensor smooth = args.tensor("smooth_scales");
  if (!smooth.defined()) {
    return input;
  }
  if (const at::Tensor ends = args.tensor("group_index"); ends.defined()) {
    const std::int64_t rows = input.flatten(0, -2).size(0);
    const at::Tensor counts = ends.diff(1, 0, ends.new_zeros({1}));
    require(args, counts.ge(0).all().item<bool>() && counts.sum().item<std::int64_t>() == rows,
            "group_index should rise to the number of rows, ", rows);
    return input.mul(smooth.repeat_interleave(counts, 0).view(input.sizes()));
  }
  return input.mul(is_by_column(args) ? smooth.unsqueeze(1) : smooth);
}

/// The axes along which elements share a scale. None means all.
std::vector<std::int64_t> shared_axes(const Arguments& args) {
  if (args.text("quant_mode") == "pertensor") {
    return {};
  }
  return {is_by_column(args) ? -2 : -1};
}

Tensors dynamic_quant(const Arguments& args) {
  return QuantTarget::named(args, "dst_type").round_rows(smoothed(args), shared_axes(args));
}

Tensors dynamic_quant_asymmetric(const Arguments& args) {
  const QuantTarget target = QuantTarget::named(args, "dst_type");
  const at::Tensor x = smoothed(args);
  const at::Tensor most = x.amax(shared_axes(args), /*keepdim=*/true);
  const at::Tensor scales =
      most.sub(x.amin(shared_axes(args), /*keepdim=*/true)).div_(target.highest - target.lowest);
  const at::Tensor offsets = most.div(scales).neg_().add_(target.highest);
  return {target.round(x.div(scales).add_(offsets)), scales, offsets};
}

void define_quantize() {
  define({
      .schema = "npu_quantize(Tensor self, Tensor scales, Tensor? zero_points, int dtype, "
                "int axis=1, bool div_mode=True) -> Tensor",
      .doc = "`round(self / scales + zero_points)`, saturated to `dtype`. Without `div_mode` it "
             "multiplies by `scales`.",
      .infer = [](const Arguments& args) -> Shapes {
        return {static_target(args).shape(args, args.tensor("self").sym_sizes())};
      },
      .validate = validate_quantize,
      .compute = quantize,
  });
  define({
      .schema = "npu_dynamic_quant(Tensor input, *, Tensor? smooth_scales=None, "
                "Tensor? group_index=None, int? dst_type=None, str quant_mode='pertoken', "
                "float dst_type_max=0.0) -> (Tensor, Tensor)",
      .doc = "Each row in int8 or packed int4, and its scale: its largest magnitude over 127, or "
             "over 7.",
      .infer = infer_dynamic_quant,
      .validate = validate_dynamic_quant,
      .compute = dynamic_quant,
  });
  define({
      .schema = "npu_dynamic_quant_asymmetric(Tensor input, *, Tensor? smooth_scales=None, "
                "Tensor? group_index=None, int? dst_type=None, str quant_mode='pertoken', "
                "float dst_type_max=0.0) -> (Tensor, Tensor, Tensor)",
      .doc = "Each row in int8 or packed int4, and the scale and offset that spread it over that "
             "range.",
      .infer =
          [](const Arguments& args) {
            const Shapes shapes = infer_dynamic_quant(args);
            return Shapes{shapes[0], shapes[1], shapes[1]};
          },
      .validate = validate_dynamic_quant,
      .compute = dynamic_quant_asymmetric,
  });
  define({
      .schema = "_npu_round(Tensor self, int dtype, str? round_mode) -> Tensor",
      .doc = "The last step of a formula that quantizes.",
      .infer = [](const Arguments& args) -> Shapes {
        return {QuantTarget::named(args, "dtype").shape(args, args.tensor("self").sym_sizes())};
      },
      .validate = [](Arguments& args) { QuantTarget::named(args, "dtype").validate(args); },
      .compute = [](const Arguments& args) -> Tensors {
        return {QuantTarget::named(args, "dtype").round(args.tensor("self").clone())};
      },
      .is_private = true,
  });
}

const Registration kQuantize(define_quantize);

}  // namespace
}  // namespace foothill::vendor_ops
