#pragma once

#include <cstdint>

namespace foothill::runtime {

/// What a finding does: the values of `--races` and `--limits`.
enum class Severity : std::uint8_t { kOff, kWarn, kError };

}  // namespace foothill::runtime
