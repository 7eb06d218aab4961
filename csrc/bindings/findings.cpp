// What becomes of races, of the chip's limits and of synchronisations.

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/jit/python/pybind_utils.h>

#include <string>
#include <utility>

#include "aten/composites.h"
#include "bindings/bindings.h"
#include "rules/check_depth.h"
#include "rules/compatible_impl.h"
#include "rules/limits.h"
#include "rules/saturation.h"
#include "rules/settings.h"
#include "runtime/base/context.h"
#include "runtime/findings/allowances.h"
#include "runtime/findings/journal.h"
#include "runtime/findings/known.h"
#include "runtime/findings/limits.h"
#include "runtime/findings/sync_debug.h"
#include "runtime/races/policy.h"

namespace foothill::bindings {
namespace {

runtime::Severity severity_named(const std::string& name) {
  using runtime::Severity;
  return name == "error" ? Severity::kError : (name == "warn" ? Severity::kWarn : Severity::kOff);
}

/// Checks a call that a compiler will fuse away against the chip's limits.
void check_traced_call(const char* name, const char* overload, const pybind11::tuple& args,
                       const pybind11::dict& kwargs, bool with_memory_format) {
  if (!rules::checks_limits()) {
    return;
  }
  const rules::OpInfo op(c10::Dispatcher::singleton().findSchemaOrThrow(name, overload));
  const torch::jit::ToIValueAllowNumbersAsTensors numbers(true);
  const torch::jit::Stack arguments = torch::jit::createStackForSchema(
      op.schema, args, pybind11::reinterpret_borrow<pybind11::kwargs>(kwargs), std::nullopt);
  if (const auto format = op.schema.argumentIndexWithName("memory_format");
      format && with_memory_format) {
    rules::check_memory_format(op, arguments[*format].toOptional<c10::MemoryFormat>());
  }
  rules::check_limits(op, arguments);
}

/// The switches that choose a kernel. Reading one starts the device, as on a card.
void bind_settings(pybind11::module_& module) {
  namespace settings = rules::settings;
  define(module, "compiles_just_in_time", [] { return settings::compiles_just_in_time(); });
  define(module, "set_jit_compile", [](bool on) { settings::set_compiles_just_in_time(on); });
  define(module, "allows_internal_format",
         [] { return settings::allows_internal_formats(*runtime::current_chip().family); });
  define(module, "allow_internal_format", [](bool on) { settings::allow_internal_formats(on); });
  define(module, "set_precision",
         [](std::optional<bool> float16, bool hf32, std::optional<std::int8_t> chosen) {
           settings::set_precision(float16, hf32, chosen);
         });
  define(module, "saturates", [] { return rules::saturation::is_on(); });
  define(module, "has_overflowed", [] { return rules::saturation::has_overflowed(); });
  define(module, "clear_overflow", [] { rules::saturation::clear_overflow(); });
}

}  // namespace

void bind_findings(pybind11::module_& module) {
  define(module, "set_race_mode",
         [](const std::string& name) { runtime::races::set_mode(severity_named(name)); });
  define(module, "set_limit_mode", [](const std::string& name) {
    runtime::limits::set_severity(severity_named(name));
    if (runtime::limits::enforced()) {
      aten::register_composite_limits();
    }
  });
  define(module, "limits_enforced", [] { return runtime::limits::enforced(); });
  bind_settings(module);
  define(module, "set_check_depth", [](int depth) {
    return static_cast<int>(rules::set_check_depth(static_cast<rules::CheckDepth>(depth)));
  });
  define(module, "uses_compatible_impl", [] { return rules::uses_compatible_impl(); });
  define(module, "use_compatible_impl", [](bool on) { rules::use_compatible_impl(on); });
  define(module, "has_contiguous_results", [](const char* name, const char* overload) {
    const auto op = c10::Dispatcher::singleton().findSchema({name, overload});
    return op && rules::OpInfo(*op).has_contiguous_results;
  });
  define(module, "differs",
         [](const char* op, const std::string& how) { return rules::differs(op, how); });
  define(module, "check_traced_call", &check_traced_call);
  define(module, "note_unjudged", &runtime::limits::note_unjudged);
  define(module, "refuse",
         [](const char* op, const std::string& message) { runtime::limits::refuse(op, message); });
  define(module, "closing_line", &runtime::closing_line);
  define(module, "write_journal_to", &runtime::journal::write_to);
  define(module, "set_journal_test", &runtime::journal::set_test);
  define(module, "allow", [](std::string op, std::string path, std::optional<int> line) {
    return runtime::allow({.op = std::move(op), .path = std::move(path), .line = line});
  });
  define(module, "add_known_finding",
         [](std::string file, std::string function, std::string reason) {
           runtime::add_known_finding({std::move(file), std::move(function), std::move(reason)});
         });
  define(module, "disallow", &runtime::disallow);
  define(module, "sync_debug_mode", [] { return runtime::sync_debug_mode(); });
  define(module, "set_sync_debug_mode", &runtime::set_sync_debug_mode);
}

}  // namespace foothill::bindings
