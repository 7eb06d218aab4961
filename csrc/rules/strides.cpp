#include "rules/strides.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>
#include <span>
#include <string>

#include "rules/check_depth.h"
#include "rules/native_ops.h"
#include "runtime/findings/allowances.h"
#include "runtime/findings/limits.h"

namespace foothill::rules {

bool allocates_contiguously(const c10::OperatorHandle& op, const OpRecord& record) {
  using Key = c10::DispatchKey;
  constexpr std::string_view kAten = "aten::";
  if (std::ranges::any_of(op.schema().returns(), &c10::Argument::alias_info)) {
    return false;
  }
  if (record.has_contiguous_results) {
    return *record.has_contiguous_results;
  }
  // Such an op is never seen by a compiler, and its parts follow the rule.
  const bool is_decomposed = op.hasKernelForDispatchKey(Key::CompositeImplicitAutograd) &&
                             !op.hasKernelForDispatchKey(Key::CPU);
  const std::string overload = c10::toString(op.operator_name());
  return !is_decomposed && (record.route == Route::kUsual || record.route == Route::kWholeOnCpu) &&
         overload.starts_with(kAten) &&
         native_overloads().contains(std::string_view(overload).substr(kAten.size()));
}

void use_card_strides(const OpInfo& op, at::Tensor& result) {
  if (!op.has_contiguous_results || !result.defined() || result.layout() != at::kStrided ||
      result.is_contiguous() || !runtime::limits::enforced()) {
    return;
  }
  // Compiled code is exempt, and was planned without regard to allowances.
  if (check_depth() == CheckDepth::kExempt || !runtime::is_allowed(op.name)) {
    const CheckDepthScope unchecked(CheckDepth::kExempt);
    result = result.contiguous();
  }
}

void use_card_strides(const OpInfo& op, torch::jit::Stack& stack) {
  if (!op.has_contiguous_results) {
    return;
  }
  for (c10::IValue& result : std::span(stack).last(op.schema.returns().size())) {
    if (result.isTensor()) {
      use_card_strides(op, result.toTensor());
    }
  }
}

}  // namespace foothill::rules
