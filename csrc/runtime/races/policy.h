#pragma once

#include <optional>
#include <span>
#include <string>

#include "runtime/races/finding.h"

/// What becomes of a finding. None of this may be called under the lock, except `mode`.
namespace foothill::runtime::races {

enum class Mode : std::uint8_t { kOff, kWarn, kError };

Mode mode() noexcept;
/// Call it before the device is used.
void set_mode(Mode mode) noexcept;

/// Matches an access that fits all that is given here.
struct Allowance {
  /// With or without its namespace.
  std::string op;
  /// One or more whole components of the file's path.
  std::string path;
  std::optional<int> line;
};

/// Silences the findings in which either access matches, until `disallow` gets the result.
std::uint64_t allow(Allowance allowance);
void disallow(std::uint64_t id);
bool is_allowed(const char* op, Site site);

/// Drops what is allowed. In warn mode it reports the rest, once for each pair of lines. In error
/// mode it returns the first of them, for the caller to raise.
std::optional<Finding> sift(std::span<const Finding> findings);

}  // namespace foothill::runtime::races
