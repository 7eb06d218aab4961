#pragma once

#include <c10/core/MemoryFormat.h>

#include <optional>
#include <span>

#include "rules/op_info.h"
#include "rules/operands.h"

/// Checks a call against what the chip takes. A refusal goes through `runtime::limits::refuse`.
namespace foothill::rules {

/// Whether the calling thread's next op is to be checked. See Note [Checked once].
bool checks_limits();

/// Returns true if a card would run the op on the CPU, and so make the host wait. `arguments` may
/// be empty if the op's record has no `check`.
bool check_limits(const OpInfo& op, std::span<const Operand> operands,
                  c10::ArrayRef<c10::IValue> arguments = {});
/// The same for a caller that has not gathered the tensors, and does not run the op.
void check_limits(const OpInfo& op, c10::ArrayRef<c10::IValue> arguments);

/// A capture cannot record `aclop`, the graph compiler's op that `op` comes to.
void refuse_compiled_op_in_capture(const OpInfo& op, std::string_view aclop, c10::DeviceIndex card);

/// Refuses channels_last, if it is the user who asks for it.
void check_memory_format(const OpInfo& op, std::optional<c10::MemoryFormat> format);

}  // namespace foothill::rules
