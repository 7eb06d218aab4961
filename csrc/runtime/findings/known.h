#pragma once

#include <optional>
#include <string>

#include "runtime/base/interpreter.h"

/// Races in other projects' code that are known to be harmless. The list itself is in
/// src/foothill/_base/known_findings.py. None of this may be called under the lock.
namespace foothill::runtime {

struct KnownFinding {
  /// The end of the file's path, from its package on.
  std::string file;
  /// The function that makes the earlier of the two accesses.
  std::string function;
  std::string reason;
};

void add_known_finding(KnownFinding finding);
/// Why a race whose earlier access is at `site` is harmless, if that is known.
std::optional<std::string> known_reason(Site site);

}  // namespace foothill::runtime
