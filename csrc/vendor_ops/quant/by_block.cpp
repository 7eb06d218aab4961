// Ops that give one scale to each block of a matrix, or to each small matrix.
// Sources: hicann/ops-nn, quant/dynamic_block_quant and quant/flat_quant; Ascend/op-plugin,
// op_plugin/ops/opapi/DynamicBlockQuantNpuOpApi.cpp and KroneckerQuantKernelNpuOpApi.cpp.

#include <ATen/ceil_div.h>
#include <ATen/ops/constant_pad_nd.h>

#include "vendor_ops/framework/checks.h"
#include "vendor_ops/quant/quantization.h"

namespace foothill::vendor_ops {
namespace {

Shapes infer_block_quant(const Arguments& args) {
  const at::Tensor x = args.tensor("x");
  require(args, x.dim() == 2 || x.dim() == 3, "x should have two or three dimensions");
  Shape scales(x.sym_sizes(), at::kFloat);
  std::int64_t dim = x.dim() - 2;
  for (const std::string_view name : {"row_block_size", "col_block_size"}) {
    const std::int64_t block = args.integer(name);
    require(args, block > 0, name, " should be positive, but got ", block);
    scales.sizes[dim] = (x.sym_size(dim) + block - 1) / block;
    ++dim;
  }
  return {Shape(x.sym_sizes(), QuantTarget::named(args, "dst_type").dtype), scales};
}

void validate_block_quant(Arguments& args) {
  const QuantTarget target = QuantTarget::named(args, "dst_type");
  target.validate(args);
  require(args, target.dtype != at::kInt && target.lowest < 0,
          "dst_type should be signed, with 8 bits");
  not_implemented_if(args, args.number("dst_type_max") != 0, "dst_type_max");
  require(args, args.number("min_scale") >= 0, "min_scale should not be negative");
  check_halves(args, "x");
  limit(args,
        (args.integer("row_block_size") == 1 && args.integer("col_block_size") == 128) ||
            runs_on(only_950()),
        "a block should have 1 row and 128 columns");
}

Tensors block_quant(const Arguments& args) {
  const at::Tensor x = upcast(args.tensor("x"));
  const QuantTarget target = QuantTarget::named(args, "dst_type");
  const std::int64_t height = args.integer("row_block_size");
  const std::int64_t width = args.integer("col_block_size");
  const std::int64_t rows = at::ceil_div(x.size(-2), height);
  const std::int64_t columns = at::ceil_div(x.size(-1), width);
  const at::Tensor blocks =
      at::constant_pad_nd(x, {0, (columns * width) - x.size(-1), 0, (rows * height) - x.size(-2)})
          .unflatten(-1, {columns, width})
          .unflatten(-3, {rows, height});
  const at::Tensor scales = blocks.abs().amax({-3, -1}, /*keepdim=*/true).div_(target.highest);
  if (const double least = args.number("min_scale"); least > 0) {
    scales.clamp_max_(1 / least);  // Despite the name, as the vendor's kernel does.
  }
  const at::Tensor scaled =
      blocks.div(scales.masked_fill(scales.eq(0), 1)).flatten(-2).flatten(-3, -2);
  return {target.round(scaled.narrow(-1, 0, x.size(-1)).narrow(-2, 0, x.size(-2))), scales};
}

Shapes infer_kronecker_quant(const Arguments& args) {
  require_rank(args, "x", 3);
  const at::Tensor x = args.tensor("x");
  if (names_dtype(args, "dst_dtype", CannDtype::kFloat4E2M1)) {
    const c10::SymInt width = x.sym_size(1) * x.sym_size(2);
    return {Shape({x.sym_size(0), width / 2}, at::kByte),
            Shape({x.sym_size(0), (width + 63) / 64, 2}, at::kByte)};
  }
  return {kInt4Target.shape(args, x.sym_sizes()), Shape({x.sym_size(0)}, at::kFloat)};
}

double clip_ratio_of(const Arguments& args) {
  return args["clip_ratio"].toOptional<double>().value_or(1);
}

void validate_kronecker_quant(Arguments& args) {
  const at::Tensor x = args.tensor("x");
  const QuantTarget target = QuantTarget::named(args, "dst_dtype");
  target.validate(args);
  require(args, args["dst_dtype"].isNone() || target.dtype == at::kInt,
          "dst_dtype should be int32, which holds packed int4");
  not_implemented_if(args, args["dst_type_max"].toOptional<double>().value_or(0) != 0,
                     "dst_type_max");
  require(args, 0 < clip_ratio_of(args) && clip_ratio_of(args) <= 1,
          "clip_ratio should be in (0, 1]");
  check_halves(args, "x");
  require_shape(args, "kronecker_p1", {x.size(1), x.size(1)});
  require_shape(args, "kronecker_p2", {x.size(2), x.size(2)});
  limit_dtype(args, "kronecker_p1", {x.scalar_type()});
  limit_dtype(args, "kronecker_p2", {x.scalar_type()});
  // Source: aclnn_flat_quant.cpp, for every chip.
  limit(args, x.size(0) <= 262144 && x.size(1) <= 256 && x.size(2) <= 256,
        "x dim0 should not exceed 262144, x dim1 and dim2 should not exceed 256, but its shape is ",
        x.sizes());
}

Tensors kronecker_quant(const Arguments& args) {
  const at::Tensor rows =
      upcast(args.tensor("kronecker_p1"))
          .matmul(upcast(args.tensor("x")).matmul(upcast(args.tensor("kronecker_p2"))))
          .flatten(1);
  const at::Tensor scales =
      rows.abs().amax(1, /*keepdim=*/true).mul_(clip_ratio_of(args) / kInt4Target.highest);
  return {kInt4Target.round(rows.div_(scales)), scales};
}

void define_quant_by_block() {
  define({
      .schema = "npu_dynamic_block_quant(Tensor x, *, float min_scale=0.0, "
                "str round_mode='rint', int dst_type=1, int row_block_size=1, "
                "int col_block_size=128, float dst_type_max=0.0) -> (Tensor y, Tensor scale)",
      .doc = "`x` in int8, and a scale for each block: its largest magnitude over 127.",
      .chips = a2_and_later(),
      .infer = infer_block_quant,
      .validate = validate_block_quant,
      .compute = block_quant,
  });
  define({
      .schema = "npu_kronecker_quant(Tensor x, Tensor kronecker_p1, Tensor kronecker_p2, "
                "float? clip_ratio=None, int? dst_dtype=None, float? dst_type_max=None) "
                "-> (Tensor out, Tensor quant_scale)",
      .doc = "`kronecker_p1 @ x @ kronecker_p2` in packed int4, and a scale for each matrix.",
      .chips = a2_and_later(),
      .infer = infer_kronecker_quant,
      .validate = validate_kronecker_quant,
      .compute = kronecker_quant,
  });
}

const Registration kQuantByBlock(define_quant_by_block);

}  // namespace
}  // namespace foothill::vendor_ops
