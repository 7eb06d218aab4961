// A norm or an activation, with the quantization of its result fused in. Most are the Ascend 950's.
// Sources: Ascend/op-plugin, each op's file in op_plugin/ops/opapi; hicann/ops-nn, norm and quant.

#include <ATen/ops/cat.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/silu_backward.h>

#include "vendor_ops/framework/formula.h"
#include "vendor_ops/quant/quantization.h"

namespace foothill::vendor_ops {
namespace {

/// None of these ops has a gradient.
at::Tensor input(const Arguments& args, std::string_view name) {
  const at::Tensor tensor = args.tensor(name);
  return tensor.defined() ? upcast(tensor.detach()) : tensor;
}

at::Tensor plus(const at::Tensor& values, const at::Tensor& offset) {
  return offset.defined() ? values.add(offset) : values;
}

/// These norms take the last axis, even if `gamma` has the shape `[1, width]`.
at::Tensor rstd_of_rows(const at::Tensor& x, double epsilon) {
  return x.square().mean(-1, /*keepdim=*/true).add(epsilon).rsqrt();
}

/// The norm, and `rstd`, which is empty unless a backward will need it.
Tensors normed(const Arguments& args, const at::Tensor& x, bool keeps_rstd) {
  const at::Tensor rstd = rstd_of_rows(x, args.number("epsilon"));
  return {plus(x.mul(rstd).mul(input(args, "gamma")), input(args, "beta")),
          keeps_rstd ? rstd : rstd.new_empty({0})};
}

Stack to_mx(const Arguments& args, const at::Tensor& values) {
  return call_op("npu_dynamic_mx_quant", args, {{"input", values}});
}

/// Rounds as the op's `round_mode` says, if it has one.
at::Tensor rounded(const Arguments& args, const at::Tensor& values, std::string_view dtype) {
  const std::int64_t number = args.integer(dtype, static_cast<std::int64_t>(at::kChar));
  return call_op("_npu_round", args, {{"self", values}, {"dtype", number}})[0].toTensor();
}

at::Tensor to_int8(const Arguments& args, const at::Tensor& values) {
  return call_op("_npu_round", args, {{"self", values}, {"dtype", at::kChar}})[0].toTensor();
}

Stack norm_to_mx(const Arguments& args) {
  const Tensors norm = normed(args, input(args, "x"), args.tensor("x").requires_grad());
  const Stack mx = to_mx(args, like(args, "x", norm[0]));
  return {mx[0], mx[1], norm[1]};
}

Stack add_norm_to_mx(const Arguments& args) {
  const at::Tensor sum = input(args, "x1").add(input(args, "x2"));
  const Tensors norm =
      normed(args, sum, args.tensor("x1").requires_grad() && args.tensor("x2").requires_grad());
  const Stack mx = to_mx(args, like(args, "x1", norm[0]));
  return {mx[0], like(args, "x1", sum), mx[1], norm[1]};
}

Stack norm_quant(const Arguments& args) {
  const Tensors norm = normed(args, input(args, "x"), args.tensor("x").requires_grad());
  const at::Tensor scale = input(args, "scale");
  const at::Tensor scaled = args.flag("div_mode") ? norm[0].div(scale) : norm[0].mul(scale);
  return {rounded(args, plus(scaled, input(args, "offset")), "dst_dtype"), norm[1]};
}

Stack norm_quant_into(const Arguments& args) {
  const at::Tensor x = input(args, "self");
  const at::Tensor rstd = rstd_of_rows(x, args.number("eps"));
  const at::Tensor norm = x.mul(rstd).mul(input(args, "gamma")).add(input(args, "beta"));
  args.tensor("output").copy_(
      to_int8(args, norm.div(input(args, "scale")).add(input(args, "offset"))));
  return {};
}

Stack quantize_into(const Arguments& args) {
  for (const std::string_view name : {"x", "scale", "zero_point"}) {
    limit(args, args.tensor(name).dim() <= 8, "ATB tensor supports at most 8 dimensions, but got ",
          args.tensor(name).dim());
  }
  const at::Tensor scaled = input(args, "x").div(input(args, "scale")).round();
  const at::Tensor offset = input(args, "zero_point");
  args.tensor("y").copy_(to_int8(args, offset.sym_numel() == 0 ? scaled : scaled.add(offset)));
  return {};
}

/// The half that is activated, and the other.
Tensors gate_and_value(const Arguments& args, std::int64_t dim = -1) {
  const at::Tensor x = input(args, "x");
  require(args, x.dim() > 1 && x.sym_size(dim) % 2 == 0,
          "x should have at least two dimensions, and an even size along the one that is halved");
  const c10::SymInt half = x.sym_size(dim) / 2;
  const at::Tensor left = x.narrow_symint(dim, 0, half);
  const at::Tensor right = x.narrow_symint(dim, half, half);
  return args.flag("activate_left") ? Tensors{left, right} : Tensors{right, left};
}

at::Tensor swiglu(const Arguments& args, std::int64_t dim = -1) {
  const Tensors halves = gate_and_value(args, dim);
  return at::silu(halves[0]).mul(halves[1]);
}

Stack swiglu_to_mx(const Arguments& args) {
  require_one_of(args, "swiglu_mode", {0, 1});
  not_implemented_with(args, {"group_index"});
  const std::int64_t dim = args.integer("activate_dim");
  const at::Tensor gated = args.integer("swiglu_mode") == 0
                               ? like(args, "x", swiglu(args, dim))
                               : call_op("npu_clipped_swiglu", args,
                                         {{"x", args.tensor("x").detach()},
                                          {"dim", dim},
                                          {"alpha", args["glu_alpha"]},
                                          {"limit", args["clamp_limit"]},
                                          {"bias", args["glu_bias"]}})[0]
                                     .toTensor();
  return call_op("npu_dynamic_mx_quant", args,
                 {{"input", gated}, {"dst_type_max", args["max_dtype_value"]}});
}

Stack to_mx_along_both_axes(const Arguments& args, const at::Tensor& wide) {
  const at::Tensor values = like(args, "x", wide);
  if (args["group_index"].isNone()) {
    return call_op("npu_dynamic_mx_quant_with_dual_axis", args, {{"input", values}});
  }
  const Stack rows = to_mx(args, values);
  const Stack columns = call_op("npu_grouped_dynamic_mx_quant", args, {{"x", values}});
  return {rows[0], rows[1], columns[0], columns[1]};
}

Stack swiglu_backward_to_mx(const Arguments& args) {
  const Tensors halves = gate_and_value(args);
  const at::Tensor gradient = input(args, "y_grad");
  const at::Tensor of_gate = at::silu_backward(gradient.mul(halves[1]), halves[0]);
  const at::Tensor of_value = gradient.mul(at::silu(halves[0]));
  return to_mx_along_both_axes(
      args,
      at::cat(args.flag("activate_left") ? Tensors{of_gate, of_value} : Tensors{of_value, of_gate},
              -1));
}

/// What each row must be divided by to fill the range of the dtype.
at::Tensor row_scales(const Arguments& args, const at::Tensor& values) {
  return values.abs().amax(-1).div(QuantTarget::named(args, "dst_type").highest);
}

Stack gelu_quant(const Arguments& args) {
  require_one_of(args, "quant_mode", {"dynamic", "static"});
  const at::Tensor scale = input(args, "input_scale");
  at::Tensor values = at::gelu(input(args, "self"), args.text("approximate"));
  values = scale.defined() ? values.mul(scale) : values;
  if (args.text("quant_mode") == "static") {
    return {rounded(args, plus(values, input(args, "input_offset")), "dst_type"), at::Tensor()};
  }
  const at::Tensor scales = row_scales(args, values);
  return {rounded(args, values.div(scales.unsqueeze(-1)), "dst_type"), scales};
}

/// For each row, the number of the group that it is in.
at::Tensor group_of_rows(const at::Tensor& rows, const at::Tensor& ends) {
  const at::Tensor places = rows.new_ones_symint({rows.sym_size(0)}, at::kLong).cumsum(0);
  return places.unsqueeze(1).gt(ends).sum(1).clamp_max(ends.sym_size(0) - 1);
}

Stack swiglu_quant(const Arguments& args) {
  require_one_of(args, "quant_mode", {0, 1});
  const at::Tensor gated = swiglu(args);
  const at::Tensor rows = gated.flatten(0, -2);
  const auto by_row = [&](const at::Tensor& factor) {
    const at::Tensor groups = args.tensor("group_index");
    if (!factor.defined() || !groups.defined()) {
      return factor;
    }
    const at::Tensor ends = args.integer("group_list_type") == 0 ? groups : groups.cumsum(0);
    return factor.reshape_symint({ends.sym_size(0), -1}).index_select(0, group_of_rows(rows, ends));
  };
  const at::Tensor smooth = by_row(input(args, "smooth_scales"));
  const at::Tensor values = (smooth.defined() ? rows.mul(smooth) : rows).view_as(gated);
  if (args.integer("quant_mode") == 0) {
    const at::Tensor shifted = plus(values.view_as(rows), by_row(input(args, "offsets")));
    return {rounded(args, shifted.view_as(gated), "dst_type"), row_scales(args, values).zero_()};
  }
  // Unlike its siblings, this op returns what it multiplied by.
  const at::Tensor factors = row_scales(args, values).reciprocal();
  return {rounded(args, values.mul(factors.unsqueeze(-1)), "dst_type"), factors};
}

Stack quant_max(const Arguments& args) {
  const at::Tensor x = input(args, "x");
  const at::Tensor ends = args.tensor("group_list");
  if (!ends.defined() || ends.sym_numel() <= 1) {
    const at::Tensor sizes = at::cat({x.abs().flatten(), x.new_zeros({1})});
    return {rounded(args, x.mul(input(args, "scale")), "dst_dtype"),
            like(args, "x", sizes.amax(0, /*keepdim=*/true))};
  }
  require(args, x.dim() > 1, "with group_list, x should have at least two dimensions");
  const at::Tensor group = group_of_rows(x, ends);
  const at::Tensor scaled = x.flatten(1).mul(input(args, "scale").take(group).unsqueeze(1));
  const at::Tensor largest = x.new_zeros_symint(ends.sym_sizes())
                                 .scatter_reduce(0, group, x.flatten(1).abs().amax(1), "amax");
  return {rounded(args, scaled.view_as(x), "dst_dtype"), like(args, "x", largest)};
}

void define_then_quantized() {
  const auto add = [](const std::string& schema, const char* doc, Formula function) {
    define({.schema = schema, .doc = doc, .chips = only_950(), .formula = function});
  };
  const char* const norm_options =
      "Tensor gamma, *, Tensor? beta=None, float epsilon=1e-06, int scale_alg=0, "
      "str round_mode='rint', int dst_type=296) -> ";
  add(c10::str("npu_rms_norm_dynamic_mx_quant(Tensor x, ", norm_options,
               "(Tensor, Tensor, Tensor)"),
      "The RMS norm in an MX format, its scales, and `rstd`.", norm_to_mx);
  add(c10::str("npu_add_rms_norm_dynamic_mx_quant(Tensor x1, Tensor x2, ", norm_options,
               "(Tensor, Tensor, Tensor, Tensor)"),
      "The RMS norm of `x1 + x2` in an MX format, the sum, the scales, and `rstd`.",
      add_norm_to_mx);
  add("npu_rms_norm_quant_v2(Tensor x, Tensor gamma, Tensor scale, *, Tensor? offset=None, "
      "Tensor? beta=None, float epsilon=1e-06, bool div_mode=True, int? dst_dtype=None) "
      "-> (Tensor, Tensor)",
      "The RMS norm, quantized as by `npu_quantize`, and `rstd`.", norm_quant);
  add("npu_swiglu_mx_quant(Tensor x, *, Tensor? group_index=None, int activate_dim=-1, "
      "bool activate_left=False, int swiglu_mode=0, float clamp_limit=7.0, "
      "float glu_alpha=1.702, float glu_bias=1.0, int group_mode=0, int axis=-1, "
      "int dst_type=296, str round_mode='rint', int scale_alg=0, "
      "float max_dtype_value=0) -> (Tensor, Tensor)",
      "SwiGLU in an MX format, and its scales.", swiglu_to_mx);
  const char* const both_axes =
      "*, Tensor? group_index=None, bool activate_left=True, str round_mode='rint', "
      "int scale_alg=1, int dst_type=24, float dst_type_max=0) -> (Tensor, Tensor, Tensor, Tensor)";
  add(c10::str("npu_swiglu_mx_quant_with_dual_axis(Tensor x, ", both_axes),
      "`npu_dynamic_mx_quant_with_dual_axis` of SwiGLU.",
      [](const Arguments& args) { return to_mx_along_both_axes(args, swiglu(args)); });
  add(c10::str("_npu_swiglu_backward_mx_quant_with_dual_axis(Tensor x, Tensor y_grad, ", both_axes),
      "`npu_dynamic_mx_quant_with_dual_axis` of SwiGLU's gradient.", swiglu_backward_to_mx);
  add("npu_gelu_quant(Tensor self, *, Tensor? input_scale=None, Tensor? input_offset=None, "
      "str approximate='none', str quant_mode='dynamic', int? dst_type=None, "
      "str round_mode='rint') -> (Tensor, Tensor)",
      "`gelu` times `input_scale`, quantized with an offset or with a scale for each row.",
      gelu_quant);
  add("npu_quant_max(Tensor x, Tensor scale, *, str round_mode='rint', int dst_dtype=291, "
      "Tensor? group_list=None) -> (Tensor, Tensor)",
      "`x * scale` in a float of 8 bits, and the largest magnitude of `x`, or of each group.",
      quant_max);
  define({
      .schema = "npu_swiglu_quant(Tensor x, *, Tensor? smooth_scales=None, Tensor? offsets=None, "
                "Tensor? group_index=None, bool activate_left=False, int quant_mode=0, "
                "int group_list_type=0, ScalarType? dst_type=None) -> (Tensor, Tensor)",
      .doc = "SwiGLU in int8 or packed int4, and in mode 1 what each row was multiplied by.",
      .chips = a2_and_later(),
      .formula = swiglu_quant,
  });
  define({
      .schema = "_npu_quant_rms_norm(Tensor self, Tensor gamma, Tensor beta, Tensor scale, "
                "Tensor offset, Tensor(a!) output, float eps=1e-05) -> ()",
      .doc = "Writes the RMS norm, over `scale` and plus `offset`, in int8.",
      .formula = norm_quant_into,
  });
  define({
      .schema =
          "_npu_quantize_per_tensor(Tensor x, Tensor scale, Tensor zero_point, Tensor(a!) y) -> ()",
      .doc = "Writes `round(x / scale) + zero_point` in int8.",
      .formula = quantize_into,
  });
}

const Registration kThenQuantized(define_then_quantized);

}  // namespace
}  // namespace foothill::vendor_ops
