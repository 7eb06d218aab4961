#pragma once

#include "vendor_ops/framework/arguments.h"
#include "vendor_ops/quant/small_floats.h"

namespace foothill::vendor_ops {

/// A matrix, or a stack of them, in floats of 8 or 4 bits.
struct SmallOperand {
  /// `dtype_name` is the argument that may say what the tensor's bytes are. The op need not have
  /// it.
  SmallOperand(const Arguments& args, at::Tensor tensor, std::string_view dtype_name);

  /// Whether it really is in such floats.
  bool is_small() const;
  /// The size of the axis -1 or -2, counting each float. It may be symbolic.
  c10::SymInt size(std::int64_t axis) const;
  /// In a dtype of PyTorch's, for a CPU tensor.
  at::Tensor values() const;

  at::Tensor tensor;
  /// Null if the tensor's own dtype says it all.
  const SmallFloat* type;

 private:
  /// Floats of 4 bits share a byte along the axis that is contiguous in memory.
  std::int64_t packed_axis() const;
};

/// `rules::scaled_product` plus `bias`, for CPU tensors. The weight's scale may be a packed one.
at::Tensor small_product(const SmallOperand& x, const at::Tensor& x_scale,
                         const SmallOperand& weight, const at::Tensor& weight_scale,
                         const at::Tensor& bias);

}  // namespace foothill::vendor_ops
