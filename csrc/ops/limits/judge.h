#pragma once

#include <c10/core/MemoryFormat.h>
#include <c10/core/TensorImpl.h>
#include <c10/util/SmallVector.h>

#include <optional>
#include <span>
#include <string>

#include "ops/limits/rules.h"

namespace foothill::ops {

struct Operand {
  /// Its argument's place in the schema.
  std::size_t argument;
  c10::TensorImpl* tensor;
};

using Operands = c10::SmallVector<Operand, 6>;

/// Whether the calling thread's next op is to be judged. See Note [Judged once].
bool is_judged();

/// Holds a call against the chip's limits, through `limits::refuse`. Returns true if a card would
/// run it on the CPU, and so make the host wait.
bool judge(const Rules& rules, std::span<const Operand> operands);

/// Warns that the overload runs on the CPU, once, or refuses it under the vendor's switch.
void announce_fallback(const char* op, const std::string& overload);

/// Refuses channels_last, if it is the user who asks for it.
void judge_format(const Rules& rules, std::optional<c10::MemoryFormat> format);

}  // namespace foothill::ops
