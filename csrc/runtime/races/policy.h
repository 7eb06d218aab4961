#pragma once

#include <optional>
#include <span>

#include "runtime/findings/severity.h"
#include "runtime/races/finding.h"

/// What becomes of a finding. None of this may be called under the lock, except `mode`.
namespace foothill::runtime::races {

using Mode = Severity;

Mode mode() noexcept;
/// Call it before the device is used.
void set_mode(Mode mode) noexcept;

/// Drops what is allowed. In warn mode it reports the rest, once for each pair of lines. In error
/// mode it returns the first of them, for the caller to raise.
std::optional<Finding> sift(std::span<const Finding> findings);

}  // namespace foothill::runtime::races
