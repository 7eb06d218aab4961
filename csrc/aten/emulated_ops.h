#pragma once

#include <string>

namespace foothill::aten {

/// Lets the CPU kernel of another library's op, such as "ns::op", stand for its kernel on a card.
/// Without this it is a CPU fallback, which makes the host wait and cannot be captured.
void emulate(std::string name);

bool is_emulated_op(const std::string& name);

}  // namespace foothill::aten
