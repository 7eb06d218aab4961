#include "rules/limits.h"

#include <ATen/core/Tensor.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>

#include <algorithm>
#include <string>

#include "rules/check_depth.h"
#include "rules/defects.h"
#include "rules/fallback.h"
#include "rules/refusal.h"
#include "runtime/base/context.h"
#include "runtime/findings/allowances.h"
#include "runtime/findings/journal.h"
#include "runtime/findings/limits.h"
#include "runtime/streams/capture.h"
#include "runtime/streams/stream.h"

namespace foothill::rules {
namespace {

namespace journal = runtime::journal;

void check_compiler_route(const Call& call) {
  const std::string_view kernel = call.op.limits.kernel;
  if (kernel.empty()) {
    return;
  }
  runtime::limits::note_unjudged(
      "they take the card's graph compiler, whose limits are not public: jit_compile is on, or a "
      "tensor has an internal format");
  const auto first = std::ranges::find_if(call.operands, &Operand::is_on_card);
  if (first != call.operands.end()) {
    refuse_compiled_op_in_capture(call.op, kernel.substr(std::string_view("aclnn").size()),
                                  first->tensor->device().index());
  }
}

/// Tells the report which of the other families would refuse the call, and why the first would.
void note_other_chips(const Call& call, const chip::Family& current, runtime::Site site) {
  std::string names;
  std::string reason;
  for (const chip::Family* family : chip::kFamilies) {
    if (const auto refused = family == &current ? std::nullopt : refusal(call, *family)) {
      names += c10::str(names.empty() ? "" : ", ", chip::short_name(*family));
      reason = reason.empty() ? refused->message : reason;
    }
  }
  if (!names.empty()) {
    journal::note(journal::Kind::kRefusedElsewhere, call.op.name,
                  c10::str("On ", names, ": ", reason), site);
  }
}

/// What only a report wants to know of a call that the chip takes.
void note_use(const Call& call, const chip::Family& family) {
  const auto first = std::ranges::find_if(call.operands, &Operand::is_on_card);
  const runtime::Site site = runtime::interpreter().current_site();
  if (first == call.operands.end() || runtime::is_allowed(call.op.name, site)) {
    return;
  }
  note_other_chips(call, family, site);
  if (const auto type = dtype_on_ai_cpu(call, family);
      type && !takes_compiler_route(call, family)) {
    journal::note(journal::Kind::kOnAiCpu, call.op.name, c10::getDtypeNames(*type).first, site);
  }
  if (drops_to_float16(call, family)) {
    journal::note(journal::Kind::kDifference, call.op.name,
                  "The card rounds float32 operands to float16. Here they keep their bits.", site);
  }
  if (!in_backward()) {  // The report looks these up in the vendor's list of what is verified.
    journal::note(journal::Kind::kOp, call.op.name, c10::getDtypeNames(first->type()).first, site);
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
  const chip::Family& family = *runtime::current_chip().family;
  const Call call{.op = op, .operands = operands, .arguments = arguments};
  if (const std::optional<Refusal> refused = refusal(call, family)) {
    if (!in_exempt_backward()) {
      runtime::limits::refuse(op.name, refused->message, refused->code);
    }
    return false;
  }
  if (takes_compiler_route(call, family) && !in_exempt_backward()) {
    check_compiler_route(call);
  }
  warn_of_defects(call, family);
  if (journal::is_for_report() && !in_exempt_backward()) {
    note_use(call, family);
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

/// Source: Ascend/pytorch, torch_npu/csrc/core/npu/NPUGraphsUtils.h.
void refuse_compiled_op_in_capture(const OpInfo& op, std::string_view aclop,
                                   c10::DeviceIndex card) {
  if (runtime::Capture::any() && runtime::Capture::of(runtime::current_stream(card))) {
    runtime::limits::refuse(
        op.name,
        c10::str("Cannot run aclop operators during NPU graph capture. Current working aclop is ",
                 aclop,
                 ". Set torch.npu.config.allow_internal_format = False, and call "
                 "torch.npu.set_compile_mode(jit_compile=False)."),
        runtime::kFeatureNotSupported);
  }
}

void check_memory_format(const OpInfo& op, std::optional<c10::MemoryFormat> format) {
  const bool channels_last =
      format == c10::MemoryFormat::ChannelsLast || format == c10::MemoryFormat::ChannelsLast3d;
  if (channels_last && !op.record.channels_last_error.empty() && checks_limits() &&
      check_depth() != CheckDepth::kDecomposed && !in_backward()) {
    runtime::limits::refuse(op.name, std::string(op.record.channels_last_error),
                            runtime::kOpNotSupported);
  }
}

}  // namespace foothill::rules
