#pragma once

#include <optional>
#include <span>
#include <vector>

#include "runtime/findings/severity.h"
#include "runtime/races/finding.h"

/// What becomes of a finding. None of this may be called under the lock, except `mode`.
namespace foothill::runtime::races {

using Mode = Severity;

Mode mode() noexcept;
/// Call it before the device is used.
void set_mode(Mode mode) noexcept;

/// Drops the findings that are allowed, writes the rest to the journal, and returns those of
/// them that are not known to be harmless.
std::vector<Finding> screen(std::span<const Finding> findings);

/// For findings that `screen` has passed. In warn mode it warns of them, once for each pair of
/// lines. In error mode it returns the first, for the caller to raise.
std::optional<Finding> warn_or_pick(std::span<const Finding> findings);

}  // namespace foothill::runtime::races
