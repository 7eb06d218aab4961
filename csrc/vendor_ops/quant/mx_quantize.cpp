// The Ascend 950's ops that quantize a tensor to an MX format, and back.
// Sources: Ascend/op-plugin, each op's file in op_plugin/ops/opapi; hicann/ops-nn, quant.

#include "vendor_ops/framework/checks.h"
#include "vendor_ops/quant/mx.h"

namespace foothill::vendor_ops {
namespace {

void validate_mx_quant(Arguments& args) {
  MxFormat(args).validate(args);
  check_floats(args, args.schema().arguments()[0].name());
  not_implemented_if(args,
                     args.find("max_low_bound") != nullptr && args.number("max_low_bound") != 0,
                     "max_low_bound");
}

Shapes infer_both_axes(const Arguments& args) {
  const at::Tensor input = args.tensor("input");
  require(args, input.dim() >= 2, "The input should be at least 2D");
  const Shapes rows = MxFormat(args).shapes(args, input.sym_sizes(), -1);
  return {rows[0], rows[1], rows[0], MxFormat(args).shapes(args, input.sym_sizes(), -2)[1]};
}

Tensors along_both_axes(const Arguments& args) {
  const Tensors rows = MxFormat(args).quantize(args.tensor("input"), -1);
  const Tensors columns = MxFormat(args).quantize(args.tensor("input"), -2);
  return {rows[0], rows[1], columns[0], columns[1]};
}

Tensors by_square_blocks(const Arguments& args) {
  const MxFormat format(args);
  const at::Tensor x = upcast(args.tensor("input"));
  const std::int64_t last = x.dim() - 1;
  const at::Tensor scales = format.scales_for(
      largest_in_blocks(largest_in_blocks(x, last, format.block), last - 1, format.block));
  const auto spread = [&](const at::Tensor& blocks, std::int64_t axis) {
    return blocks.repeat_interleave(format.block, axis).narrow(axis, 0, x.size(axis));
  };
  return {format.round(x, spread(spread(scales, -1), -2)), in_pairs(spread(scales, -2), last),
          in_pairs(spread(scales, -1), last - 1)};
}

Shapes infer_anti_mx_quant(const Arguments& args) {
  const at::Tensor x = args.tensor("x");
  require(args, x.dim() > 0, "x should have a dimension");
  Shape shape(x.sym_sizes(), dtype_argument(args, "dst_type", at::kBFloat16));
  shape.sizes.back() *= QuantTarget::named(args, "src_type").is_float4() ? 2 : 1;
  return {shape};
}

void validate_anti_mx_quant(Arguments& args) {
  const QuantTarget source = QuantTarget::named(args, "src_type");
  require(args, args.tensor("x").scalar_type() == source.dtype,
          source.is_float4() ? "When src_type is float4, x dtype must be uint8"
                             : "For float8, x dtype must be same as src_type, please check");
}

Tensors anti_mx_quant(const Arguments& args) {
  return {rules::mx_scaled(QuantTarget::named(args, "src_type").widen(args.tensor("x")),
                           args.tensor("mxscale"), args.integer("axis", -1))};
}

void define_mx_quantize() {
  define({
      .schema = "npu_dynamic_mx_quant(Tensor input, *, int axis=-1, str round_mode='rint', "
                "int dst_type=296, int block_size=32, int? scale_alg=0, float dst_type_max=0.0, "
                "float max_low_bound=0.0) -> (Tensor, Tensor)",
      .doc = "`input` in an MX format, and its scales.",
      .chips = only_950(),
      .infer =
          [](const Arguments& args) {
            return MxFormat(args).shapes(args, args.tensor("input").sym_sizes(),
                                         args.integer("axis"));
          },
      .validate = validate_mx_quant,
      .compute =
          [](const Arguments& args) {
            return MxFormat(args).quantize(args.tensor("input"), args.integer("axis"));
          },
  });
  define({
      .schema = "npu_dynamic_mx_quant_with_dual_axis(Tensor input, *, str round_mode='rint', "
                "int dst_type=296, int scale_alg=0, float? dst_type_max=0.0) "
                "-> (Tensor, Tensor, Tensor, Tensor)",
      .doc = "`npu_dynamic_mx_quant` along the last axis, and along the one before it.",
      .chips = only_950(),
      .infer = infer_both_axes,
      .validate = validate_mx_quant,
      .compute = along_both_axes,
  });
  define({
      .schema = "npu_dynamic_block_mx_quant(Tensor input, *, str round_mode='rint', "
                "int dst_type=296, int scale_alg=0, float dst_type_max=0.0) "
                "-> (Tensor, Tensor, Tensor)",
      .doc = "`input` with one MX scale for each square of 32, and the scales for either axis.",
      .chips = only_950(),
      .infer =
          [](const Arguments& args) {
            const Shapes both = infer_both_axes(args);
            return Shapes{both[0], both[1], both[3]};
          },
      .validate = validate_mx_quant,
      .compute = by_square_blocks,
  });
  define({
      .schema = "npu_grouped_dynamic_mx_quant(Tensor x, Tensor group_index, *, "
                "str round_mode='rint', int dst_type=23, int blocksize=32, int? scale_alg=0, "
                "float? dst_type_max=0.0) -> (Tensor, Tensor)",
      .doc = "`npu_dynamic_mx_quant` down the columns of each group of rows.",
      .chips = only_950(),
      .infer =
          [](const Arguments& args) {
            require_rank(args, "x", 2);
            return MxFormat(args).shapes(args, args.tensor("x").sym_sizes(), 0,
                                         args.tensor("group_index"));
          },
      .validate = validate_mx_quant,
      .compute =
          [](const Arguments& args) {
            return MxFormat(args).quantize(args.tensor("x"), 0, args.tensor("group_index"));
          },
  });
  define({
      .schema = "npu_anti_mx_quant(Tensor x, Tensor mxscale, *, int? axis=-1, int? dst_type=15, "
                "int? src_type=292) -> Tensor",
      .doc = "The reverse of `npu_dynamic_mx_quant`.",
      .chips = only_950(),
      .infer = infer_anti_mx_quant,
      .validate = validate_anti_mx_quant,
      .compute = anti_mx_quant,
  });
}

const Registration kMxQuantize(define_mx_quantize);

}  // namespace
}  // namespace foothill::vendor_ops
