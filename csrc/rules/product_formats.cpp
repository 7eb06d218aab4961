#include "rules/product_formats.h"

#include <algorithm>

#include "rules/formats.h"

namespace foothill::rules::formats {

// Sources: Ascend/op-plugin: DO_MATMUL_COMPATIBILITY and is_nd_nz_format in op_plugin/utils, and
// DO_ADDMM_COMPATIBILITY in op_plugin/ops/opapi/AddmmKernelNpuOpApi.cpp.
ProductKernel product_kernel(const OpInfo& op, std::span<const Operand> operands,
                             const chip::Family& family) {
  if (!op.record.picks_kernel_by_format || !any_labelled()) {
    return ProductKernel::kUsual;
  }
  const bool has_bias = op.record.matmul == Matmul::kAdded;
  const std::span<const Operand> inputs = operands.first(has_bias ? 3 : 2);
  if (std::ranges::none_of(inputs, [](const Operand& each) { return is_internal(*each.tensor); })) {
    return ProductKernel::kUsual;
  }
  const auto is_in_nz = [](const Operand& each) { return is_nz(*each.tensor); };
  const Operand& left = inputs[inputs.size() - 2];
  const Operand& weight = inputs.back();
  const std::int64_t rank = weight.tensor->dim();
  const bool fits = is_in_nz(weight) && std::ranges::count_if(inputs, is_in_nz) == 1 &&
                    left.tensor->dim() == rank &&
                    (rank == 2 || (rank == 3 && family.is_aclnn_only));
  const bool has_float32 = left.type() == c10::kFloat || weight.type() == c10::kFloat;
  const bool exists = has_bias ? family.has_addmm_with_nz
                               : family.has_mm_with_nz && (!has_float32 || family.is_aclnn_only);
  return fits && exists ? ProductKernel::kWeightNz : ProductKernel::kNone;
}

// Source: hicann/ops-nn, matmul/mat_mul_v3/op_host/op_api/aclnn_matmul.cpp.
std::string weight_nz_error(const OpInfo& op, std::span<const Operand> operands,
                            const chip::Family& family) {
  if (op.record.matmul == Matmul::kAdded ||
      product_kernel(op, operands, family) != ProductKernel::kWeightNz) {
    return {};
  }
  const c10::SymIntArrayRef sizes = operands[1].tensor->sym_sizes();
  return sizes.size() == 2 && (sizes[0] == 1 || sizes[1] == 1)
             ? c10::str("Not supported mat2 n = 1 or k = 1 when format is FRACTAL_NZ, mat2: ",
                        sizes, ". Keep this weight in Format.ND.")
             : "";
}

}  // namespace foothill::rules::formats
