// Sources: Ascend/op-plugin, op_plugin/ops/opapi/TransposeBatchMatMulKernelNpuOpApi.cpp, and
// docs/zh/custom_APIs/torch_npu/torch_npu-npu_transpose_batchmatmul.md.

#include <algorithm>
#include <array>

#include "rules/formats.h"
#include "vendor_ops/framework/checks.h"
#include "vendor_ops/matmul/operands.h"
#include "vendor_ops/matmul/product.h"
#include "vendor_ops/quant/quantization.h"

namespace foothill::vendor_ops {
namespace {

constexpr std::array<std::int64_t, 3> kUnpermuted = {0, 1, 2};
constexpr std::array<std::int64_t, 3> kRowsFirst = {1, 0, 2};
constexpr std::array<std::int64_t, 3> kColumnsFirst = {0, 2, 1};

std::vector<std::int64_t> operand_order(const Arguments& args, std::string_view name) {
  // The quantized op, whose operands are x1 and x2, has another default for the first.
  const auto& usual = name == "perm_x1" && args.find("x1") != nullptr ? kRowsFirst : kUnpermuted;
  const std::vector<std::int64_t> order =
      args[name].isNone() ? std::vector(usual.begin(), usual.end()) : args.integers(name);
  require(args, std::ranges::is_permutation(order, kUnpermuted), name,
          " should be an order of 0, 1 and 2, but got ", c10::IntArrayRef(order));
  return order;
}

Shape transposed_product_shape(const Arguments& args, std::string_view left, std::string_view right,
                               at::ScalarType dtype) {
  require_rank(args, left, 3);
  require_rank(args, right, 3);
  const std::vector<std::int64_t> order = operand_order(args, "perm_x1");
  const c10::SymInt batch = args.tensor(left).sym_size(order[0]);
  const c10::SymInt rows = args.tensor(left).sym_size(order[1]);
  const c10::SymInt columns = args.tensor(right).sym_size(operand_order(args, "perm_x2")[2]);
  const std::int64_t parts = args.integer("batch_split_factor", 1);
  require(args, parts > 0, "batch_split_factor should be positive, but got ", parts);
  return parts == 1 ? Shape({rows, batch, columns}, dtype)
                    : Shape({parts, rows, batch * columns / parts}, dtype);
}

Shapes infer_transposed_matmul(const Arguments& args) {
  const bool is_quantized = !args["scale"].isNone();
  Shape shape = transposed_product_shape(
      args, "input", "weight", is_quantized ? at::kChar : args.tensor("input").scalar_type());
  if (is_quantized) {
    require(args, args.integer("batch_split_factor", 1) == 1,
            "with a scale, batch_split_factor should be 1");
    shape.sizes = {shape.sizes[0], 1, shape.sizes[1] * shape.sizes[2]};
  }
  return {shape};
}

/// `sizes` are the batch, the depth and the columns.
/// Sources: hicann/ops-nn, aclnn_transpose_batch_mat_mul.cpp and
/// transpose_batch_mat_mul_base_tiling.cpp.
void limit_transposed_matmul(const Arguments& args, c10::IntArrayRef sizes) {
  const auto has_order = [&](std::string_view name, const std::array<std::int64_t, 3>& order) {
    return std::ranges::equal(operand_order(args, name), order);
  };
  const bool has_rows_first = has_order("perm_x1", kRowsFirst);
  const std::int64_t parts = args.integer("batch_split_factor", 1);
  const bool is_plain = args["scale"].isNone() && parts == 1;
  limit(args, has_rows_first || has_order("perm_x1", kUnpermuted),
        "the perm of x1 should be [0, 1, 2] or [1, 0, 2].");
  if (!has_order("perm_x2", kUnpermuted)) {
    limit(args, has_order("perm_x2", kColumnsFirst),
          "the perm of x2 should be [0, 1, 2] or [0, 2, 1].");
    limit(args, is_plain && has_rows_first,
          "When x2 is transposed, input scale or batch_split_factor != 1 are not supported, permX1 "
          "must be [1,0,2].");
  }
  limit(args, sizes[0] % parts == 0, "batch_split_factor[", parts, "] should be factor of batch[",
        sizes[0], ']');
  limit(args, is_plain || !has_rows_first || sizes[0] * sizes[1] <= operands::kLongestInnerAxis,
        "When x1 is transposed([M,B,K]) and Batch * K > 65535, input scale or batch_split_factor "
        "!= 1 are not supported.");
  limit(args, has_rows_first || !rules::formats::is_nz(args.tensor("weight")),
        "The current attrs is not support weightNZ. A weight in NZ needs perm_x1=[1, 0, 2].");
  if (!args["scale"].isNone()) {
    limit_dtype(args, "input", {at::kHalf});
    limit(args, sizes[0] * sizes[2] <= operands::kLongestInnerAxis,
          "batch mul N should be less than 65536.");
  }
}

void validate_transposed_matmul(Arguments& args) {
  const at::Tensor x = args.tensor("input").permute(operand_order(args, "perm_x1"));
  const at::Tensor weight = args.tensor("weight").permute(operand_order(args, "perm_x2"));
  require(args, x.size(0) == weight.size(0) && x.size(2) == weight.size(1),
          "after permuting, input has shape ", x.sizes(), " and weight ", weight.sizes(),
          ", which cannot be multiplied");
  require(args, args["perm_y"].isNone() || std::ranges::equal(args.integers("perm_y"), kRowsFirst),
          "perm_y should be [1, 0, 2]");
  const std::int64_t columns = x.size(0) * weight.size(2);
  require(args, columns % args.integer("batch_split_factor", 1) == 0,
          "batch_split_factor should divide the ", columns, " columns of all batches");
  require_shape(args, "scale", {columns});
  require_dtype(args, "scale", {at::kLong, at::kUInt64});
  check_floats(args, "input");
  limit_dtype(args, "weight", {x.scalar_type()});
  limit(args, args["bias"].isNone(), "the card does not take a bias");
  if (has_910b_limits()) {
    limit_transposed_matmul(args, weight.sizes());
  }
}

Tensors transposed_matmul(const Arguments& args) {
  const at::Tensor product =
      upcast(args.tensor("input"))
          .permute(operand_order(args, "perm_x1"))
          .bmm(upcast(args.tensor("weight")).permute(operand_order(args, "perm_x2")));
  if (const at::Tensor bias = args.tensor("bias"); bias.defined()) {
    product.add_(bias);
  }
  const at::Tensor rows = product.transpose(0, 1).flatten(1);
  if (const at::Tensor scale = args.tensor("scale"); scale.defined()) {
    return {rounded_to(rows.mul(unpacked_scale(scale)).add_(unpacked_offset(scale)), at::kChar)};
  }
  const std::int64_t parts = args.integer("batch_split_factor", 1);
  return {rows.unflatten(1, {parts, rows.size(1) / parts}).transpose(0, 1)};
}

void define_transposed_matmul() {
  define({
      .schema = "npu_transpose_batchmatmul(Tensor input, Tensor weight, *, Tensor? bias=None, "
                "Tensor? scale=None, int[]? perm_x1=None, int[]? perm_x2=None, "
                "int[]? perm_y=None, int? batch_split_factor=1) -> Tensor",
      .doc = "The batched product of the permuted operands, as `[rows, batch, columns]`.",
      .chips = a2_and_later(),
      .infer = infer_transposed_matmul,
      .validate = validate_transposed_matmul,
      .compute = transposed_matmul,
  });
  define({
      .schema = "npu_transpose_quant_batchmatmul(Tensor x1, Tensor x2, int dtype, *, "
                "Tensor? bias=None, Tensor? x1_scale=None, Tensor? x2_scale=None, "
                "int[]? group_sizes=None, int[]? perm_x1=None, int[]? perm_x2=None, "
                "int[]? perm_y=None, int? batch_split_factor=1, int? x1_dtype=None, "
                "int? x2_dtype=None) -> Tensor",
      .doc = "As `npu_transpose_batchmatmul`, for floats of 8 bits. Foothill has only its shapes.",
      .chips = only_950(),
      .infer = [](const Arguments& args) -> Shapes {
        return {
            transposed_product_shape(args, "x1", "x2", dtype_argument(args, "dtype", at::kHalf))};
      },
      .validate =
          [](Arguments& args) { not_implemented_if(args, true, "the Ascend 950's kernel"); },
      .compute = [](const Arguments& /*args*/) { return Tensors(); },
  });
}

const Registration kTransposedMatmul(define_transposed_matmul);

}  // namespace
}  // namespace foothill::vendor_ops
