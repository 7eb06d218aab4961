#pragma once

#include "vendor_ops/framework/arguments.h"

namespace foothill::vendor_ops {

/// One matrix product, whose operands may be quantized. An int32 operand holds eight of int4 in
/// each element, along the axis that is contiguous in memory.
///
/// | `x`      | `weight` | Result                                                            |
/// | float    | float    | `x @ weight + bias`                                               |
/// | float    | integer  | `x @ ((weight + weight_offset) * scale) + bias`                   |
/// | integer  | the same | `(x @ weight + int32 bias) * scale * token_scale + float bias`    |
/// | int8     | int4     | `((x - 8) @ (weight * scale) + bias) * token_scale`               |
struct Product {
  /// Whether the columns of `x` are as many as the rows of `weight`.
  bool has_matching_depth() const;
  /// In float32, or in int32 and without the scales if that is `result_dtype`.
  at::Tensor compute(const Arguments& args, at::ScalarType result_dtype) const;

  at::Tensor x;
  at::Tensor weight;
  // NOLINTBEGIN(readability-redundant-*-init): GCC warns of an omitted field that has no default.
  at::Tensor bias = {};
  /// One for all, one for each column, or a row of those for each group of the weight's rows.
  at::Tensor scale = {};
  at::Tensor weight_offset = {};
  /// One for each row of `x`.
  at::Tensor token_scale = {};
  // NOLINTEND(readability-redundant-*-init)
  /// The rows in such a group. By default the groups are equal.
  std::int64_t group_size = 0;
};

/// The columns of a weight, counting each int4. Sizes may be symbolic.
c10::SymInt unpacked_columns(const at::Tensor& weight);

/// Rounds and saturates if `dtype` is int8. It may overwrite `values`.
at::Tensor rounded_to(const at::Tensor& values, at::ScalarType dtype);

/// Refuses a product of floats of 8 or 4 bits on any chip but the Ascend 950.
void require_chip_for_small_floats(const Arguments& args);

/// Refuses operands in floats of 8 or 4 bits, and the arguments that name such dtypes. Only the
/// Ascend 950 has those.
void refuse_small_floats(const Arguments& args, const Tensors& operands,
                         std::initializer_list<std::string_view> dtype_arguments);

/// Note [Packed scales]
/// The unit that writes a product back takes its scale and offset as one int64. Bits 13 to 31 are
/// the first 19 of the float32 scale, bits 37 to 45 are the offset, and bit 46 is set.
/// Source: Ascend/op-plugin, docs/zh/custom_APIs/torch_npu/torch_npu-npu_trans_quant_param.md.
at::Tensor pack_scale(const at::Tensor& scale, const at::Tensor& offset, bool rounds);
/// These take a packed scale or a plain one, whose offset is undefined.
at::Tensor unpacked_scale(const at::Tensor& scale);
at::Tensor unpacked_offset(const at::Tensor& scale);

}  // namespace foothill::vendor_ops
