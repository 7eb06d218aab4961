// Source: Ascend/op-plugin, op_plugin/ops/opapi/QuantMatmulKernelNpuOpApi.cpp.

#include "vendor_ops/matmul/small_operand.h"

#include "rules/scaled_operands.h"
#include "torch_adapter/dtypes.h"
#include "vendor_ops/matmul/product.h"
#include "vendor_ops/quant/quantization.h"

namespace foothill::vendor_ops {

SmallOperand::SmallOperand(const Arguments& args, at::Tensor tensor, std::string_view dtype_name)
    : tensor(std::move(tensor)),
      type(args.find(dtype_name) != nullptr ? small_float(args, dtype_name) : nullptr) {
  if (this->tensor.is_floating_point() &&
      this->tensor.scalar_type() == torch_adapter::kPackedFloat4) {
    type = &kFloat4E2M1;
  }
}

bool SmallOperand::is_small() const {
  return tensor.element_size() == 1 && (type != nullptr || tensor.is_floating_point());
}

std::int64_t SmallOperand::packed_axis() const {
  return tensor.sym_stride(-2) == 1 && tensor.sym_stride(-1) != 1 ? -2 : -1;
}

c10::SymInt SmallOperand::size(std::int64_t axis) const {
  return tensor.sym_size(axis) * (type != nullptr && axis == packed_axis() ? 8 / type->bits : 1);
}

at::Tensor SmallOperand::values() const {
  if (type == nullptr) {
    return tensor;
  }
  return packed_axis() == -1 ? type->decode(tensor) : type->decode(tensor.mT()).mT();
}

at::Tensor small_product(const SmallOperand& x, const at::Tensor& x_scale,
                         const SmallOperand& weight, const at::Tensor& weight_scale,
                         const at::Tensor& bias) {
  const bool is_packed = weight_scale.defined() && weight_scale.element_size() == 8;
  const at::Tensor product =
      rules::scaled_product(x.values(), x_scale, weight.values(),
                            is_packed ? unpacked_scale(weight_scale) : weight_scale);
  return bias.defined() ? product.add_(bias) : product;
}

}  // namespace foothill::vendor_ops
