#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "runtime/base/interpreter.h"

/// `foothill.allow`. None of this may be called under the lock.
namespace foothill::runtime {

/// Matches an op that fits all that is given here.
struct Allowance {
  /// With or without its namespace.
  std::string op;
  /// One or more whole components of the file's path.
  std::string path;
  std::optional<int> line;
};

/// Silences the findings that match, until `disallow` gets the result.
std::uint64_t allow(Allowance allowance);
void disallow(std::uint64_t id);
bool is_allowed(const char* op, Site site);
/// The same at the calling thread's line, which is looked up only if anything is allowed.
bool is_allowed(const char* op);

}  // namespace foothill::runtime
