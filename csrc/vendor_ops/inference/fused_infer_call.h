#pragma once

#include "vendor_ops/framework/definition.h"
#include "vendor_ops/inference/attend.h"

/// Reads the arguments of npu_fused_infer_attention_score, of its `_v2` and of
/// npu_prompt_flash_attention, which have other names for the same things.
namespace foothill::vendor_ops {

/// The name that this op has for an argument, or "" if it has none of them.
std::string_view name_among(const Arguments& args, std::initializer_list<std::string_view> names);
/// The tensor by that name, which is undefined if the op has none.
at::Tensor tensor_among(const Arguments& args, std::initializer_list<std::string_view> names);

/// What `input_layout` says, such as "BNSD_BSND". Each letter is an axis: the batch, the sequence,
/// the tokens of all requests, the heads (N), a head's width (D), or both of those (H).
struct InferLayout {
  explicit InferLayout(const Arguments& args);

  bool is_packed() const { return input.find('T') != input.npos; }

  std::string_view input;
  std::string_view output;
};

/// The output and the lse. Sizes may be symbolic.
Shapes fused_infer_shapes(const Arguments& args);

InferAttention fused_infer_call(const Arguments& args);

/// Refuses the widths, counts and strides of heads that no kernel takes. `call` is valid.
void limit_fused_infer(const Arguments& args, const InferAttention& call);

/// From `[batch, tokens, heads, n]` to the order of a layout's axes, but not yet to its shape.
at::Tensor in_axis_order(const at::Tensor& tensor, std::string_view layout);

}  // namespace foothill::vendor_ops
