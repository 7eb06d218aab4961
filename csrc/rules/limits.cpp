#include "rules/limits.h"

#include <ATen/core/Tensor.h>
#include <ATen/native/TypeProperties.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "rules/check_depth.h"
#include "rules/fallback.h"
#include "runtime/base/context.h"
#include "runtime/findings/allowances.h"
#include "runtime/findings/journal.h"
#include "runtime/findings/limits.h"

namespace foothill::rules {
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

c10::ScalarType type_of(const Operand& operand) {
  return c10::typeMetaToScalarType(operand.tensor->dtype());
}

bool lacks(Dtypes accepted, c10::ScalarType type) {
  return (dtype_bit(type) & kAny & ~accepted) != 0;
}

bool is_on_card(const Operand& operand) {
  return operand.tensor->device().type() == runtime::kNpu;
}

std::string dtype_error(std::string_view tensor, c10::ScalarType type, Dtypes accepted) {
  std::string name;
  std::string list;
  for (const auto& [known, spelling] : kDtypeNames) {
    name += known == type ? spelling : "";
    list += lacks(accepted, known) ? "" : std::string(spelling) + ',';
  }
  return c10::str("Tensor ", tensor, " not implemented for ", name,
                  ", should be in dtype support list [", list, "].");
}

c10::ScalarType promoted(const OpInfo& op, std::span<const Operand> operands) {
  using Pointer = c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;
  at::native::ResultTypeState state;
  for (const Operand& operand : operands) {
    if (!op.arguments[operand.argument].is_out) {
      state = at::native::update_result_type_state(
          at::Tensor(Pointer::reclaim_copy(operand.tensor)), state);
    }
  }
  return at::native::result_type(state);
}

std::string dtype_refusal(const OpInfo& op, std::span<const Operand> operands,
                          const chip::Family& family) {
  for (const auto& [argument, record] : op.dtype_lists) {
    const Dtypes accepted = record->dtypes_on(family).value_or(kAny);
    for (const Operand& operand : operands) {
      const OpInfo::Argument& formal = op.arguments[operand.argument];
      if (!lacks(accepted, type_of(operand)) ||
          (argument ? argument != operand.argument || !is_on_card(operand) : formal.is_out)) {
        continue;
      }
      const c10::ScalarType type = argument ? type_of(operand) : promoted(op, operands);
      if (lacks(accepted, type)) {
        return dtype_error(formal.name, type, accepted);
      }
    }
  }
  return {};
}

/// What the card's kernel would say against the call, or nothing.
std::string refusal(const OpInfo& op, std::span<const Operand> operands,
                    c10::ArrayRef<c10::IValue> arguments) {
  const chip::Family& family = *runtime::current_chip().family;
  const auto first_on_card = [&](const auto& is_wrong) -> const char* {
    const auto found = std::ranges::find_if(
        operands, [&](const Operand& operand) { return is_wrong(operand) && is_on_card(operand); });
    return found == operands.end() ? nullptr : op.arguments[found->argument].name.c_str();
  };
  if (!family.has_bfloat16) {
    if (const char* name =
            first_on_card([](const Operand& each) { return type_of(each) == c10::kBFloat16; })) {
      return c10::str("Tensor ", name, " not implemented for DT_BFLOAT16.");
    }
  }
  if (runtime::limits::compiles_just_in_time()) {
    runtime::limits::note_unjudged(
        "jit_compile is on, and the limits of the card's graph compiler are not public");
    return {};
  }
  if (family.uses_graph_compiler) {
    runtime::limits::note_unjudged(
        "this chip sends most ops to a graph compiler whose limits are not public");
    return dtype_refusal(op, operands, family);
  }
  if (const auto most = op.record.max_rank) {
    if (const char* name =
            first_on_card([&](const Operand& each) { return each.tensor->dim() > *most; })) {
      return c10::str("The ", name, " tensor cannot be larger than ", *most, " dimensions.");
    }
  }
  std::string error = dtype_refusal(op, operands, family);
  if (error.empty() && op.record.check != nullptr) {
    error = op.record.check({.schema = op.schema, .arguments = arguments}, family);
  }
  return error;
}

/// Many kernels return early for an empty input, before they check anything.
bool has_empty_input(const OpInfo& op, std::span<const Operand> operands) {
  return std::ranges::any_of(operands, [&](const Operand& operand) {
    return !op.arguments[operand.argument].is_out &&
           operand.tensor->sym_numel().maybe_as_int() == 0;
  });
}

/// Tells the report which op and dtype were used. It looks them up in the vendor's list of what has
/// been verified.
void note_use(const OpInfo& op, std::span<const Operand> operands) {
  const auto first = std::ranges::find_if(operands, is_on_card);
  if (first == operands.end() || in_backward()) {
    return;
  }
  const runtime::Site site = runtime::interpreter().current_site();
  if (!runtime::is_allowed(op.name, site)) {
    journal::note(journal::Kind::kOp, op.name, c10::getDtypeNames(type_of(*first)).first, site);
  }
}

void add_operands(Operands& operands, std::size_t argument, const c10::IValue& value) {
  if (value.isTensor() && value.toTensor().defined()) {
    operands.push_back({.argument = argument, .tensor = value.toTensor().unsafeGetTensorImpl()});
  } else if (value.isList()) {
    for (const c10::IValue& element : value.toListRef()) {
      add_operands(operands, argument, element);
    }
  }
}

}  // namespace

bool checks_limits() {
  using c10::impl::TorchDispatchModeKey;
  if (!runtime::limits::enforced() || check_depth() == CheckDepth::kExempt) {
    return false;
  }
  return check_depth() == CheckDepth::kTraced ||
         !c10::impl::TorchDispatchModeTLS::get_mode(TorchDispatchModeKey::FAKE);
}

bool check_limits(const OpInfo& op, std::span<const Operand> operands,
                  c10::ArrayRef<c10::IValue> arguments) {
  if (!op.fallback.empty()) {
    if (in_exempt_backward()) {
      return false;
    }
    announce_fallback(op.name, op.fallback);
    return true;
  }
  const std::string error = op.record.kernel.empty() ? "" : refusal(op, operands, arguments);
  if (!error.empty() && !has_empty_input(op, operands) && !in_exempt_backward()) {
    runtime::limits::refuse(
        op.name, c10::str("NPU function error: call ", op.record.kernel,
                          " failed, error code is 161002\nAclNN_Parameter_Error(EZ1001): ", error));
  } else if (journal::is_for_report()) {
    note_use(op, operands);
  }
  return false;
}

void check_limits(const OpInfo& op, c10::ArrayRef<c10::IValue> arguments) {
  Operands operands;
  for (std::size_t index = 0; index < arguments.size(); ++index) {
    add_operands(operands, index, arguments[index]);
  }
  check_limits(op, operands, arguments);
}

void check_memory_format(const OpInfo& op, std::optional<c10::MemoryFormat> format) {
  const bool channels_last =
      format == c10::MemoryFormat::ChannelsLast || format == c10::MemoryFormat::ChannelsLast3d;
  if (channels_last && !op.record.channels_last_error.empty() && checks_limits() &&
      check_depth() != CheckDepth::kDecomposed && !in_backward()) {
    runtime::limits::refuse(op.name, std::string(op.record.channels_last_error));
  }
}

}  // namespace foothill::rules
