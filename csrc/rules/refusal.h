#pragma once

#include <optional>
#include <span>
#include <string>

#include "rules/op_info.h"
#include "rules/operands.h"
#include "runtime/findings/error_codes.h"

/// What a chip of any family would do with a call. Nothing here has an effect.
namespace foothill::rules {

/// A call, as the rules see it. `arguments` may be empty if the op's record has no `check`.
struct Call {
  const OpInfo& op;
  std::span<const Operand> operands;
  c10::ArrayRef<c10::IValue> arguments;
};

struct Refusal {
  /// In the card's words.
  std::string message;
  runtime::ErrorCode code;
};

/// Whether torch_npu hands the call to the graph compiler, whose limits are not public.
bool takes_compiler_route(const Call& call, const chip::Family& family);

std::optional<Refusal> refusal(const Call& call, const chip::Family& family);

/// The dtype for which the call's kernel runs on the AI CPU, if it does.
std::optional<c10::ScalarType> dtype_on_ai_cpu(const Call& call, const chip::Family& family);

/// Whether the call is a product that has float32 operands, on a chip that has no such product.
bool drops_to_float16(const Call& call, const chip::Family& family);

}  // namespace foothill::rules
