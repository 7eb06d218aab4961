// What becomes of races, of the chip's limits and of synchronisations.

#include <string>
#include <utility>

#include "bindings/bindings.h"
#include "runtime/findings/allowances.h"
#include "runtime/findings/journal.h"
#include "runtime/limits.h"
#include "runtime/races/policy.h"
#include "runtime/sync_debug.h"

namespace foothill::bindings {
namespace {

runtime::Severity severity_named(const std::string& name) {
  using runtime::Severity;
  return name == "error" ? Severity::kError : (name == "warn" ? Severity::kWarn : Severity::kOff);
}

}  // namespace

void bind_findings(pybind11::module_& module) {
  define(module, "set_race_mode",
         [](const std::string& name) { runtime::races::set_mode(severity_named(name)); });
  define(module, "set_limit_mode",
         [](const std::string& name) { runtime::limits::set_severity(severity_named(name)); });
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
