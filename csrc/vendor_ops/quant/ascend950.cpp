// The shapes of the Ascend 950's own ops. Most quantize to an MX format, in which a block of 32
// floats of 8 or 4 bits shares one power of two as its scale.
// Source: Ascend/op-plugin, each op's file in op_plugin/ops/opapi.

#include "vendor_ops/quant/ascend950.h"

#include "vendor_ops/framework/checks.h"
#include "vendor_ops/norm/norm.h"
#include "vendor_ops/quant/quantization.h"

namespace foothill::vendor_ops {
namespace {

constexpr std::int64_t kMxBlock = 32;

/// The values, of which two of 4 bits share a byte, and the scales, which come in pairs.
Shapes mx_shapes(const Arguments& args, c10::SymIntArrayRef sizes, std::int64_t axis = -1,
                 std::int64_t block = kMxBlock) {
  require(args, !sizes.empty() && block > 0,
          "the input should have a dimension, and block_size should be positive");
  Shape values(sizes, dtype_argument(args, "dst_type", at::kByte));
  if (names_dtype(args, "dst_type", CannDtype::kFloat4E2M1) ||
      names_dtype(args, "dst_type", CannDtype::kFloat4E1M2)) {
    values.sizes.back() = sizes.back() / 2;
  }
  Shape scales(sizes, at::kByte);
  c10::SymInt& size = scales.sizes[c10::maybe_wrap_dim(axis, std::ssize(sizes))];
  size = (size + (2 * block) - 1) / (2 * block);
  scales.sizes.emplace_back(2);
  return {values, scales};
}

Shape rstd_for_backward(const Arguments& args, const at::Tensor& x, bool is_needed) {
  return is_needed ? rstd_shape(args, x) : Shape({0}, at::kFloat);
}

Shapes infer_mx_quant(const Arguments& args) {
  return mx_shapes(args, args.tensor("input").sym_sizes(), args.integer("axis"),
                   args.integer("block_size"));
}

Shapes infer_norm_mx_quant(const Arguments& args) {
  const at::Tensor x = args.tensor("x");
  const Shapes mx = mx_shapes(args, x.sym_sizes());
  return {mx[0], mx[1], rstd_for_backward(args, x, x.requires_grad())};
}

Shapes infer_add_norm_mx_quant(const Arguments& args) {
  const at::Tensor x = args.tensor("x1");
  const Shapes mx = mx_shapes(args, x.sym_sizes());
  return {mx[0], Shape(x), mx[1],
          rstd_for_backward(args, x, x.requires_grad() && args.tensor("x2").requires_grad())};
}

Shapes infer_swiglu_mx_quant(const Arguments& args) {
  const at::Tensor x = args.tensor("x");
  require(args, x.dim() > 1, "x should have at least two dimensions");
  std::vector<c10::SymInt> sizes = x.sym_sizes().vec();
  c10::SymInt& gated = sizes[c10::maybe_wrap_dim(args.integer("activate_dim"), x.dim())];
  gated = gated / 2;
  const std::int64_t axis = c10::maybe_wrap_dim(args.integer("axis"), x.dim());
  Shapes shapes = mx_shapes(args, sizes, axis);
  if (const at::Tensor groups = args.tensor("group_index");
      groups.defined() && axis < x.dim() - 1) {
    shapes[1].sizes[axis] = (sizes[axis] / (2 * kMxBlock)) + groups.sym_size(0);
  }
  return shapes;
}

Shapes infer_mhc_pre(const Arguments& args) {
  const at::Tensor x = args.tensor("x");
  require(args, x.dim() == 3 || x.dim() == 4, "x should have three or four dimensions");
  const auto for_each_token = [&](std::initializer_list<c10::SymInt> sizes,
                                  at::ScalarType dtype = at::kFloat) {
    Shape shape(x.sym_sizes().slice(0, x.dim() - 2), dtype);
    shape.sizes.insert(shape.sizes.end(), sizes);
    return shape;
  };
  const c10::SymInt streams = x.sym_size(-2);
  Shapes shapes = {for_each_token({x.sym_size(-1)}, x.scalar_type()), for_each_token({streams}),
                   args.tensor("alpha").sym_numel() == 3 ? for_each_token({streams, streams})
                                                         : Shape({1}, at::kFloat)};
  if (args.integer("out_flag") == 1) {
    shapes.insert(shapes.end(),
                  {for_each_token({}), for_each_token({args.tensor("phi").sym_size(0)}),
                   for_each_token({streams})});
  }
  shapes.resize(args.schema().returns().size());
  return shapes;
}

void define_ascend950_ops() {
  define_for_ascend950(
      "npu_dynamic_mx_quant(Tensor input, *, int axis=-1, str round_mode='rint', "
      "int dst_type=296, int block_size=32, int? scale_alg=0, float dst_type_max=0.0, "
      "float max_low_bound=0.0) -> (Tensor, Tensor)",
      "`input` in an MX format, and its scales.", infer_mx_quant);
  define_for_ascend950(
      "npu_rms_norm_dynamic_mx_quant(Tensor x, Tensor gamma, *, Tensor? beta=None, "
      "float epsilon=1e-06, int scale_alg=0, str round_mode='rint', int dst_type=296) "
      "-> (Tensor, Tensor, Tensor)",
      "The RMS norm in an MX format, its scales, and `rstd`.", infer_norm_mx_quant);
  define_for_ascend950(
      "npu_add_rms_norm_dynamic_mx_quant(Tensor x1, Tensor x2, Tensor gamma, *, "
      "Tensor? beta=None, float epsilon=1e-06, int scale_alg=0, str round_mode='rint', "
      "int dst_type=296) -> (Tensor, Tensor, Tensor, Tensor)",
      "The RMS norm of `x1 + x2` in an MX format, the sum, the scales, and `rstd`.",
      infer_add_norm_mx_quant);
  define_for_ascend950(
      "npu_swiglu_mx_quant(Tensor x, *, Tensor? group_index=None, int activate_dim=-1, "
      "bool activate_left=False, int swiglu_mode=0, float clamp_limit=7.0, "
      "float glu_alpha=1.702, float glu_bias=1.0, int group_mode=0, int axis=-1, "
      "int dst_type=296, str round_mode='rint', int scale_alg=0, "
      "float max_dtype_value=0) -> (Tensor, Tensor)",
      "SwiGLU in an MX format, and its scales.", infer_swiglu_mx_quant);
  define_for_ascend950(
      "npu_mhc_pre(Tensor x, Tensor phi, Tensor alpha, Tensor bias, *, "
      "Tensor? gamma=None, float norm_eps=1e-6, float hc_eps=1e-6, int out_flag=0, "
      "int inner_precise=0) -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)",
      "A layer's input and mixing matrices, for manifold-constrained hyper-connections.",
      infer_mhc_pre);
}

const Registration kAscend950Ops(define_ascend950_ops);

}  // namespace

void define_for_ascend950(const char* schema, std::string_view doc,
                          Shapes (*infer)(const Arguments&)) {
  define({
      .schema = schema,
      .doc = c10::str(doc, " Foothill has only its shapes."),
      .chips = {&chip::k950},
      .infer = infer,
      .validate =
          [](Arguments& args) { not_implemented_if(args, true, "the Ascend 950's kernel"); },
      .compute = [](const Arguments& /*args*/) { return Tensors(); },
  });
}

}  // namespace foothill::vendor_ops
