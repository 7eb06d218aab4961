// The card's max pooling does not return PyTorch's int64 indices. Autograd still saves those.
// Sources: Ascend/op-plugin, op_plugin/ops/opapi, MaxPool2dWithIndicesKernelNpuOpApi.cpp and its
// siblings for three dimensions.

#include <ATen/ops/max_pool2d_with_indices.h>

#include "aten/overrides/override.h"
#include "aten/register.h"
#include "rules/compatible_impl.h"
#include "rules/settings.h"
#include "runtime/base/context.h"

namespace foothill::aten {
namespace {

/// What the graph compiler's kernels return is not known.
bool returns_card_indices() {
  return OverriddenCall::is_the_programs() && !rules::settings::compiles_just_in_time();
}

std::optional<Stack> with_int32_indices(const OverriddenCall& call) {
  if (!returns_card_indices() || !rules::differs(call.op.name, "The indices are int32.")) {
    return std::nullopt;
  }
  Stack results = call.usual();
  const rules::CheckDepthScope unchecked(rules::CheckDepth::kExempt);
  results[1] = results[1].toTensor().to(at::kInt);
  return results;
}

std::optional<Stack> with_mask_for_indices(const OverriddenCall& call) {
  if (rules::uses_compatible_impl() || runtime::current_chip().family->is_aclnn_only) {
    return with_int32_indices(call);
  }
  if (!returns_card_indices() ||
      !rules::differs(call.op.name,
                      "The second result is no indices, but an int8 mask of another shape, which "
                      "only backward can read. Here it holds zeros. For int32 indices, set "
                      "TORCH_NPU_USE_COMPATIBLE_IMPL=1.")) {
    return std::nullopt;
  }
  Stack results = call.usual();
  const at::Tensor indices = results[1].toTensor();
  const std::vector<std::int64_t> window = call["kernel_size"].toIntVector();
  std::vector<c10::SymInt> shape = indices.sym_sizes().vec();
  const c10::SymInt blocks = ((indices.sym_size(-2) * indices.sym_size(-1)) + 15) / 16;
  shape[shape.size() - 2] = window.front() * window.back();
  shape.back() = (blocks + 1) * 32;
  const rules::CheckDepthScope unchecked(rules::CheckDepth::kExempt);
  results[1] = indices.new_zeros_symint(shape, at::kChar);
  return results;
}

std::optional<Stack> taking_int32_indices(const OverriddenCall& call) {
  const at::Tensor indices = call.tensor("indices");
  if (!indices.defined() || indices.scalar_type() != at::kInt) {
    return std::nullopt;
  }
  return call.usual({{"indices", indices.to(at::kLong)}});
}

/// The mask says nothing, so the maxima are found again.
std::optional<Stack> taking_the_mask(const OverriddenCall& call) {
  const at::Tensor mask = call.tensor("indices");
  if (!mask.defined() || mask.scalar_type() != at::kChar) {
    return taking_int32_indices(call);
  }
  const at::Tensor indices = [&] {
    const rules::CheckDepthScope unchecked(rules::CheckDepth::kExempt);
    return std::get<1>(
        at::max_pool2d_with_indices(call.tensor("self").detach(), call["kernel_size"].toIntVector(),
                                    call["stride"].toIntVector(), call["padding"].toIntVector(),
                                    call["dilation"].toIntVector(), call["ceil_mode"].toBool()));
  }();
  return call.usual({{"indices", indices}});
}

}  // namespace

void register_pooling(torch::Library& library) {
  register_override(library, "max_pool2d_with_indices", with_mask_for_indices);
  register_override(library, "max_pool3d_with_indices adaptive_max_pool3d", with_int32_indices);
  register_override(library, "max_pool2d_with_indices_backward", taking_the_mask);
  register_override(library,
                    "max_pool3d_with_indices_backward adaptive_max_pool3d_backward max_unpool2d "
                    "max_unpool3d",
                    taking_int32_indices);
}

}  // namespace foothill::aten
