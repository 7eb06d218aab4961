#include "ops/limits/judge.h"

#include <ATen/core/Tensor.h>
#include <ATen/native/TypeProperties.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <set>
#include <string>
#include <utility>

#include "ops/limits/standing.h"
#include "runtime/base/context.h"
#include "runtime/base/immortal.h"
#include "runtime/base/lock.h"
#include "runtime/findings/allowances.h"
#include "runtime/findings/journal.h"
#include "runtime/findings/limits.h"

namespace foothill::ops {
namespace {

namespace journal = runtime::journal;

// In the order of the vendor's lists.
constexpr auto kDtypeNames = std::to_array<std::pair<c10::ScalarType, const char*>>({
    {c10::kFloat, "DT_FLOAT"},
    {c10::kHalf, "DT_FLOAT16"},
    {c10::kBFloat16, "DT_BFLOAT16"},
    {c10::kDouble, "DT_DOUBLE"},
    {c10::kChar, "DT_INT8"},
    {c10::kShort, "DT_INT16"},
    {c10::kInt, "DT_INT32"},
    {c10::kLong, "DT_INT64"},
    {c10::kByte, "DT_UINT8"},
    {c10::kUInt16, "DT_UINT16"},
    {c10::kUInt32, "DT_UINT32"},
    {c10::kUInt64, "DT_UINT64"},
    {c10::kBool, "DT_BOOL"},
    {c10::kComplexHalf, "DT_COMPLEX32"},
    {c10::kComplexFloat, "DT_COMPLEX64"},
    {c10::kComplexDouble, "DT_COMPLEX128"},
});

bool is_310p() {
  // The chip cannot change once the driver has started.
  static const bool answer = runtime::driver().chip().name.starts_with("Ascend310P");
  return answer;
}

c10::ScalarType type_of(const Operand& operand) {
  return operand.tensor->dtype().toScalarType();
}

bool lacks(Dtypes accepted, c10::ScalarType type) {
  return (dtype_bit(type) & dtypes::kAny & ~accepted) != 0;
}

bool is_on_card(const Operand& operand) {
  return operand.tensor->device().type() == runtime::kNpu;
}

std::string parameter_error(std::string_view kernel, const std::string& detail) {
  return c10::str("NPU function error: call ", kernel,
                  " failed, error code is 161002\nAclNN_Parameter_Error(EZ1001): ", detail);
}

std::string dtype_error(std::string_view kernel, std::string_view tensor, c10::ScalarType type,
                        Dtypes accepted) {
  std::string name;
  std::string list;
  for (const auto& [known, spelling] : kDtypeNames) {
    name += known == type ? spelling : "";
    list += lacks(accepted, known) ? "" : std::string(spelling) + ',';
  }
  return parameter_error(kernel, c10::str("Tensor ", tensor, " not implemented for ", name,
                                          ", should be in dtype support list [", list, "]."));
}

c10::ScalarType promoted(const Rules& rules, std::span<const Operand> operands) {
  using Pointer = c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;
  at::native::ResultTypeState state;
  for (const Operand& operand : operands) {
    if (!rules.arguments[operand.argument].is_out) {
      state = at::native::update_result_type_state(
          at::Tensor(Pointer::reclaim_copy(operand.tensor)), state);
    }
  }
  return at::native::result_type(state);
}

std::string dtype_offence(const Rules& rules, std::span<const Operand> operands) {
  for (const auto& [argument, row] : rules.dtypes) {
    const Dtypes accepted = is_310p() ? row->on_310p : row->on_910;
    for (const Operand& operand : operands) {
      const Rules::Argument& formal = rules.arguments[operand.argument];
      if (!lacks(accepted, type_of(operand)) ||
          (argument ? argument != operand.argument || !is_on_card(operand) : formal.is_out)) {
        continue;
      }
      const c10::ScalarType type = argument ? type_of(operand) : promoted(rules, operands);
      if (lacks(accepted, type)) {
        return dtype_error(row->kernel, formal.name, type, accepted);
      }
    }
  }
  return {};
}

/// What the card's kernel would say, or nothing.
std::string offence(const Rules& rules, std::span<const Operand> operands) {
  if (!rules.launches_kernel) {
    return {};
  }
  for (const Operand& operand : operands) {
    if (is_310p() && type_of(operand) == c10::kBFloat16 && is_on_card(operand)) {
      return parameter_error(rules.kernel,
                             c10::str("Tensor ", rules.arguments[operand.argument].name,
                                      " not implemented for DT_BFLOAT16."));
    }
  }
  if (runtime::limits::compiles_just_in_time()) {
    return {};
  }
  for (const Operand& operand : operands) {
    // On the 310P most ops take the compiler's road by default.
    if (rules.most_dimensions && operand.tensor->dim() > *rules.most_dimensions && !is_310p() &&
        is_on_card(operand)) {
      return parameter_error(rules.kernel, c10::str("The ", rules.arguments[operand.argument].name,
                                                    " tensor cannot be larger than ",
                                                    *rules.most_dimensions, " dimensions."));
    }
  }
  return dtype_offence(rules, operands);
}

/// Many kernels return early for that, before they check anything.
bool has_empty_input(const Rules& rules, std::span<const Operand> operands) {
  return std::ranges::any_of(operands, [&](const Operand& operand) {
    return !rules.arguments[operand.argument].is_out &&
           operand.tensor->sym_numel().maybe_as_int() == 0;
  });
}

/// The report looks these up in the vendor's list of what it has verified.
void note_use(const Rules& rules, std::span<const Operand> operands) {
  const auto first = std::ranges::find_if(operands, is_on_card);
  if (first == operands.end() || in_backward()) {
    return;
  }
  const runtime::Site site = runtime::interpreter().current_site();
  if (!runtime::is_allowed(rules.name, site)) {
    journal::note(journal::Kind::kOp, rules.name, c10::getDtypeNames(type_of(*first)).first, site);
  }
}

}  // namespace

bool is_judged() {
  using c10::impl::TorchDispatchModeKey;
  if (!runtime::limits::enforced() || standing() == Standing::kExempt) {
    return false;
  }
  return standing() == Standing::kTraced ||
         !c10::impl::TorchDispatchModeTLS::get_mode(TorchDispatchModeKey::FAKE);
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
    runtime::limits::refuse(op, refusal);
    return;
  }
  const runtime::Site site = runtime::interpreter().current_site();
  if (runtime::is_allowed(op, site)) {
    return;
  }
  journal::note(journal::Kind::kFallback, overload, {}, site);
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

bool judge(const Rules& rules, std::span<const Operand> operands) {
  if (!rules.fallback.empty()) {
    if (in_exempt_backward()) {
      return false;
    }
    announce_fallback(rules.name, rules.fallback);
    return true;
  }
  const std::string error = offence(rules, operands);
  if (!error.empty() && !has_empty_input(rules, operands) && !in_exempt_backward()) {
    runtime::limits::refuse(rules.name, error);
  } else if (journal::is_on()) {
    note_use(rules, operands);
  }
  return false;
}

void judge_format(const Rules& rules, std::optional<c10::MemoryFormat> format) {
  const bool channels_last =
      format == c10::MemoryFormat::ChannelsLast || format == c10::MemoryFormat::ChannelsLast3d;
  if (channels_last && !rules.channels_last_error.empty() && is_judged() &&
      standing() != Standing::kDecomposed && !in_backward()) {
    runtime::limits::refuse(rules.name, std::string(rules.channels_last_error));
  }
}

}  // namespace foothill::ops
