#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/stack.h>

#include "rules/op_info.h"

/// Note [Strides]
/// PyTorch's kernels lay a result out like their inputs, so `x.t() + 1` is transposed. A kernel of
/// the card's allocates its results contiguous. That holds for each overload that the vendor
/// implements; one that PyTorch derives from the vendor's `out=` form, as it does `gelu`, keeps
/// PyTorch's strides. A compiler plans its views from the strides of fake tensors, so those follow
/// the same rule (src/foothill/npu/_fake_tensors.py), and it holds in exempt code too.
/// Source: Ascend/pytorch, torch_npu/csrc/framework/utils/OpPreparation.cpp.
namespace foothill::rules {

/// Whether the card's kernel for the op makes its new tensors contiguous.
bool allocates_contiguously(const c10::OperatorHandle& op, const OpRecord& record);

/// Replaces a result of the op with a contiguous copy, if the card's would be contiguous.
void use_card_strides(const OpInfo& op, at::Tensor& result);
/// The same for the results on top of the stack.
void use_card_strides(const OpInfo& op, torch::jit::Stack& stack);

}  // namespace foothill::rules
