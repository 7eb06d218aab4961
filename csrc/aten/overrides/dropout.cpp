// The card's dropout returns its mask as bits. Autograd still saves PyTorch's mask of bools.
// Source: Ascend/op-plugin, op_plugin/ops/opapi/NativeDropoutKernelNpuOpApi.cpp.

#include <ATen/ops/empty_like.h>
#include <ATen/ops/ones_like.h>

#include <climits>

#include "aten/overrides/override.h"
#include "aten/register.h"
#include "rules/check_depth.h"
#include "rules/dropout_mask.h"
#include "runtime/findings/limits.h"

namespace foothill::aten {
namespace {

/// `native_dropout` takes no generator, so the CPU's kernel would draw from the CPU's.
void draw_dropout(const c10::OperatorHandle& /*op*/, Stack* stack) {
  const bool train = torch::jit::pop(*stack).toOptional<bool>().value_or(true);
  const double p = torch::jit::pop(*stack).toDouble();
  const at::Tensor input = torch::jit::pop(*stack).toTensor();
  const rules::CheckDepthScope unchecked(rules::CheckDepth::kExempt);
  const at::TensorOptions options = input.options().dtype(at::kBool);
  const auto format =  // See Note [Strides].
      runtime::limits::enforced() ? at::MemoryFormat::Contiguous : at::MemoryFormat::Preserve;
  if (!train) {
    torch::jit::push(*stack, input.clone(format), at::ones_like(input, options, format));
    return;
  }
  const at::Tensor mask = at::empty_like(input, options, format).bernoulli_(1 - p);
  torch::jit::push(*stack, input.mul(mask).mul_(p == 1 ? 0 : 1 / (1 - p)), mask);
}

std::optional<Stack> with_packed_mask(const OverriddenCall& call) {
  const double p = call["p"].toDouble();
  if (!OverriddenCall::is_the_programs() || p == 0 || p == 1 ||
      !call["train"].toOptional<bool>().value_or(true) ||
      !rules::differs(call.op.name,
                      "The mask is one bit for each element, packed in uint8. Only backward should "
                      "read it: the card's order of bits may not be Foothill's.")) {
    return std::nullopt;
  }
  Stack results = call.usual();
  results[1] = rules::packed_bits(results[1].toTensor());
  return results;
}

std::optional<Stack> taking_packed_mask(const OverriddenCall& call) {
  const at::Tensor mask = call.tensor("mask");
  if (!mask.defined() || mask.scalar_type() != at::kByte || mask.dim() != 1 ||
      mask.sym_numel() == 0) {
    return std::nullopt;
  }
  const at::Tensor gradient = call.tensor("grad_output");
  TORCH_CHECK(mask.sym_numel() * CHAR_BIT >= gradient.sym_numel(),
              "native_dropout_backward: a uint8 mask holds one bit for each element, but it has ",
              mask.sym_numel(), " bytes for ", gradient.sym_numel(), " elements");
  return call.usual({{"mask", rules::unpacked_bits(mask, gradient)}});
}

}  // namespace

void register_dropout(torch::Library& library) {
  register_override(library, "native_dropout", with_packed_mask,
                    c10::BoxedKernel::makeFromFunction<&draw_dropout>());
  register_override(library, "native_dropout_backward", taking_packed_mask);
}

}  // namespace foothill::aten
