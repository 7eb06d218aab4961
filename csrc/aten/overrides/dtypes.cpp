// Dtypes that a record cannot convert, since the op has no kernel on the CPU to convert them for.

#include "aten/overrides/override.h"
#include "aten/register.h"
#include "runtime/findings/allowances.h"

namespace foothill::aten {
namespace {

// Source: Ascend/op-plugin, op_plugin/ops/opapi/OneHotKernelNpuOpApi.cpp.
std::optional<Stack> one_hot_of_int32(const OverriddenCall& call) {
  const at::Tensor self = call.tensor("self");
  if (self.scalar_type() != at::kInt || runtime::is_allowed(call.op.name)) {
    return std::nullopt;
  }
  rules::note_not_portable(call.op.name, "int32 for self");
  return Stack{call.usual({{"self", self.to(at::kLong)}})[0].toTensor().to(at::kInt)};
}

/// The card has one kernel for this loss's backward. PyTorch's is a formula of several ops, each of
/// which would round.
std::optional<Stack> logits_loss_with_float32_backward(const OverriddenCall& call) {
  const at::Tensor self = call.tensor("self");
  const at::Tensor target = call.tensor("target");
  if (!rules::is_half(self.scalar_type()) || target.dtype() != self.dtype() ||
      !self.requires_grad() || !c10::GradMode::is_enabled() || !OverriddenCall::is_the_programs() ||
      runtime::is_allowed(call.op.name)) {
    return std::nullopt;
  }
  const auto widened = [&](std::string_view name) -> std::pair<std::string_view, c10::IValue> {
    const at::Tensor tensor = call.tensor(name);
    return {name, tensor.defined() && tensor.dtype() == self.dtype() ? tensor.to(at::kFloat)
                                                                     : call[name]};
  };
  const Stack results =
      call.usual({widened("self"), widened("target"), widened("weight"), widened("pos_weight")});
  return Stack{results[0].toTensor().to(self.scalar_type())};
}

}  // namespace

void register_dtype_overrides(torch::Library& library) {
  register_override(library, "one_hot", one_hot_of_int32);
  register_override(library, "binary_cross_entropy_with_logits", logits_loss_with_float32_backward);
}

}  // namespace foothill::aten
