#include "rules/fallback.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>
#include <cstdlib>
#include <set>
#include <string_view>

#include "rules/native_ops.h"
#include "runtime/base/immortal.h"
#include "runtime/base/lock.h"
#include "runtime/findings/allowances.h"
#include "runtime/findings/journal.h"
#include "runtime/findings/limits.h"

namespace foothill::rules {
namespace {

bool has_native_overload(std::string_view op) {
  const auto next = native_overloads().lower_bound(op);
  return next != native_overloads().end() && next->substr(0, next->find('.')) == op;
}

}  // namespace

std::string fallback_of(const c10::OperatorHandle& op) {
  using Key = c10::DispatchKey;
  constexpr std::string_view kAten = "aten::";
  const auto& [name, overload] = op.operator_name();
  if (!op.hasKernelForDispatchKey(Key::CPU) ||
      op.hasKernelForDispatchKey(Key::CompositeExplicitAutograd) ||
      op.hasKernelForDispatchKey(Key::CompositeImplicitAutograd)) {
    return {};
  }
  if (!name.starts_with(kAten)) {
    return op.hasKernelForDispatchKey(Key::PrivateUse1) ? "" : c10::toString(op.operator_name());
  }
  const std::string functional = name.ends_with('_') ? name.substr(0, name.size() - 1) : name;
  const std::string base = functional.substr(kAten.size());
  if (has_native_overload(base) || has_native_overload(base + '_')) {
    return {};
  }
  if (!op.hasKernelForDispatchKey(Key::CompositeExplicitAutogradNonFunctional)) {
    return c10::toString(op.operator_name());
  }
  // A structured op, which calls the overload that is given its results.
  const auto is_given_results = [&](const c10::OperatorName& other) {
    const auto found = c10::Dispatcher::singleton().findSchema(other);
    return found && found->hasKernelForDispatchKey(Key::CPU) &&
           std::ranges::any_of(found->schema().arguments(), &c10::Argument::is_out);
  };
  for (const std::string& likely : {overload + "_out", std::string("out")}) {
    if (is_given_results({functional, likely})) {
      return c10::str(functional, '.', likely);
    }
  }
  for (const c10::OperatorName& other : c10::Dispatcher::singleton().getAllOpNames()) {
    if (other.name == functional && is_given_results(other)) {
      return c10::toString(other);
    }
  }
  return {};
}

void announce_fallback(const char* op, const std::string& overload) {
  const char* const disabled = std::getenv("TORCH_NPU_FALLBACK_CPU_DISABLE");
  if (disabled != nullptr && std::string_view(disabled) == "1") {
    const std::string refusal =
        c10::str("The operator '", overload,
                 "' would execute its main computation on CPU through dispatcher backend fallback "
                 "because no kernel is registered for the NPU PrivateUse1 backend, but CPU "
                 "fallback is disabled by TORCH_NPU_FALLBACK_CPU_DISABLE=1.");
    TORCH_CHECK(runtime::limits::enforced(), refusal);  // A real card has no --limits.
    runtime::limits::refuse(op, refusal, runtime::kOpNotSupported);
    return;
  }
  const runtime::Site site = runtime::interpreter().current_site();
  if (runtime::is_allowed(op, site)) {
    return;
  }
  runtime::journal::note(runtime::journal::Kind::kFallback, overload, {}, site);
  const bool is_first = [&] {
    static auto& announced = runtime::immortal<std::set<std::string>>();
    const runtime::Lock lock;
    return announced.insert(overload).second;
  }();
  if (is_first) {
    runtime::interpreter().warn_of_limit(
        c10::str("CAUTION: The operator '", overload,
                 "' is not currently supported on the NPU backend and will fall back to run on the "
                 "CPU. This may have performance implications."));
  }
}

}  // namespace foothill::rules
