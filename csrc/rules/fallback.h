#pragma once

#include <string>

namespace c10 {
class OperatorHandle;
}

/// Ops that a card has no kernel for, and hands to the CPU.
namespace foothill::rules {

/// The overload that the vendor's warning would name for `op`. Empty if a card runs the op itself.
std::string fallback_of(const c10::OperatorHandle& op);

/// Warns that the overload runs on the CPU, once, or refuses it under the vendor's switch.
void announce_fallback(const char* op, const std::string& overload);

}  // namespace foothill::rules
