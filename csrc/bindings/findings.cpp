// What becomes of races, of the chip's limits and of synchronisations.

#include <ATen/core/dispatch/Dispatcher.h>

#include <string>
#include <utility>
#include <vector>

#include "bindings/bindings.h"
#include "ops/limits/composites.h"
#include "ops/limits/judge.h"
#include "ops/limits/standing.h"
#include "runtime/findings/allowances.h"
#include "runtime/findings/journal.h"
#include "runtime/findings/limits.h"
#include "runtime/findings/sync_debug.h"
#include "runtime/races/policy.h"

namespace foothill::bindings {
namespace {

runtime::Severity severity_named(const std::string& name) {
  using runtime::Severity;
  return name == "error" ? Severity::kError : (name == "warn" ? Severity::kWarn : Severity::kOff);
}

/// For a call that a compiler will fuse away. Each tensor comes with its argument's place.
void judge_traced_call(const char* op, const char* overload,
                       const std::vector<std::pair<std::size_t, at::Tensor>>& tensors,
                       bool asks_for_channels_last) {
  if (!ops::is_judged()) {
    return;
  }
  const ops::Rules rules(c10::Dispatcher::singleton().findSchemaOrThrow(op, overload));
  if (asks_for_channels_last) {
    ops::judge_format(rules, c10::MemoryFormat::ChannelsLast);
  }
  ops::Operands operands;
  for (const auto& [argument, tensor] : tensors) {
    operands.push_back({.argument = argument, .tensor = tensor.unsafeGetTensorImpl()});
  }
  ops::judge(rules, operands);
}

}  // namespace

void bind_findings(pybind11::module_& module) {
  define(module, "set_race_mode",
         [](const std::string& name) { runtime::races::set_mode(severity_named(name)); });
  define(module, "set_limit_mode", [](const std::string& name) {
    runtime::limits::set_severity(severity_named(name));
    if (runtime::limits::enforced()) {
      ops::register_composite_limits();
    }
  });
  define(module, "limits_enforced", [] { return runtime::limits::enforced(); });
  define(module, "set_jit_compile",
         [](bool on) { runtime::limits::set_compiles_just_in_time(on); });
  define(module, "set_standing", [](int standing) {
    return static_cast<int>(ops::set_standing(static_cast<ops::Standing>(standing)));
  });
  define(module, "judge", &judge_traced_call);
  define(module, "refuse", &runtime::limits::refuse);
  define(module, "write_journal_to", &runtime::journal::write_to);
  define(module, "allow", [](std::string op, std::string path, std::optional<int> line) {
    return runtime::allow({.op = std::move(op), .path = std::move(path), .line = line});
  });
  define(module, "disallow", &runtime::disallow);
  define(module, "sync_debug_mode", [] { return runtime::sync_debug_mode(); });
  define(module, "set_sync_debug_mode", &runtime::set_sync_debug_mode);
}

}  // namespace foothill::bindings
