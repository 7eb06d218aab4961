#include "rules/adjustments.h"

#include <ATen/core/Tensor.h>
#include <c10/core/GradMode.h>

#include <atomic>
#include <cstdlib>

#include "rules/check_depth.h"
#include "runtime/findings/allowances.h"
#include "runtime/findings/journal.h"
#include "runtime/findings/limits.h"

namespace foothill::rules {
namespace {

/// Notes a difference from the CPU, unless the user has asked for the CPU's behaviour there.
bool differs(const char* op, const char* how) {
  const runtime::Site site = runtime::interpreter().current_site();
  if (runtime::is_allowed(op, site)) {
    return false;
  }
  runtime::journal::note(runtime::journal::Kind::kDifference, op, how, site);
  return true;
}

}  // namespace

// Source: Ascend/op-plugin, op_plugin/ops/opapi/GeluOutKernelNpuOpApi.cpp.
void use_tanh(std::span<c10::IValue> arguments) {
  c10::IValue& approximate = arguments[1];
  const char* const compatible = std::getenv("TORCH_NPU_USE_COMPATIBLE_IMPL");
  if (approximate.toStringView() == "none" &&
      (compatible == nullptr || std::string_view(compatible) != "1") &&
      differs("aten::gelu", "The tanh approximation is used, whatever `approximate` says.")) {
    approximate = "tanh";
  }
}

// Source: Ascend/pytorch, torch_npu/csrc/aten/common/ToKernelNpu.cpp.
void cast_to_float_for_double(std::span<c10::IValue> arguments) {
  constexpr const char* kWarning =
      "Device do not support double dtype now, dtype cast replace with float.";
  c10::IValue& dtype = arguments[1];
  const bool only_a_cast = arguments[2].isNone() && arguments[3].isNone();
  if (!only_a_cast || dtype.toOptional<at::ScalarType>() != at::kDouble ||
      arguments[0].toTensor().scalar_type() == at::kDouble) {
    return;
  }
  // Autograd casts a gradient to its input's type in this way.
  const bool by_autograd = in_backward() && !c10::GradMode::is_enabled();
  if (!by_autograd && check_depth() != CheckDepth::kDecomposed &&
      differs("aten::_to_copy", kWarning)) {
    dtype = at::kFloat;
    static std::atomic<bool> warned = false;
    if (!warned.exchange(true)) {
      runtime::interpreter().warn_of_limit(kWarning);
    }
  }
}

bool gives_card_results() {
  return runtime::limits::enforced() && check_depth() != CheckDepth::kExempt;
}

}  // namespace foothill::rules
