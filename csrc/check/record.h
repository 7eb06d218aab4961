#pragma once

#include <cstdint>
#include <optional>

#include "check/clock.h"

namespace foothill::check {

/// A place in the user's program. The checker only hands it back.
enum class Site : std::uint64_t { kUnknown = 0 };  // NOLINT(performance-enum-size): any value.

/// What is remembered of an access.
struct Record {
  Tick tick = 0;
  /// Must live as long as the checker.
  const char* op = nullptr;
  Site site = Site::kUnknown;
  /// Where the accessed block was allocated.
  Site origin = Site::kUnknown;
  /// For a task on a hidden stream, such as a collective: the stream that the program called it on.
  std::optional<std::uint16_t> caller = std::nullopt;
};

}  // namespace foothill::check
