#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "runtime/base/interpreter.h"

/// What one process adds to the portability report.
///
/// Note [The journal]
/// Each process has a file of its own, which is current after every entry, so that a crash or a
/// kill loses nothing. It is CSV with tabs between the fields, and a row is an entry. The numbers
/// at its start have a fixed width and are rewritten in place:
///
///   <count> <kind> <op> <file> <line> <detail> <other access> <test> <callers> <forward line>
///   <most allocated> <most reserved> memory <card> <capacity> <milliseconds since 1970>
///
/// A process that cannot write deletes the folder's file `complete`. src/foothill/report reads it.
namespace foothill::runtime::journal {

enum class Kind : std::uint8_t {
  kRefusal,
  kDifference,
  kRace,
  kFallback,
  kOp,
  kSynchronization,
  kUnjudged,
  kKnown,
  kHazard,
  /// In a dry run: the program used a value that was not computed.
  kUncomputed,
  /// In a dry run: a large op had to be computed.
  kComputedInFull,
  /// This chip takes the call, and another would not.
  kRefusedElsewhere,
  kOnAiCpu,
};

/// Starts the journal, or stops it for an empty folder. The file is made with its first entry.
/// Only a report needs what every step has: its ops, its synchronisations and its memory.
void write_to(std::string folder, bool for_report);
bool is_on() noexcept;
bool is_for_report() noexcept;

/// Names the test that later entries belong to, or none if the name is empty.
void set_test(std::string test);

/// Counts one occurrence. Not to be called under the lock. For a race, `other` names the earlier
/// access, so that the report can tell the races of one line apart.
void note(Kind kind, std::string_view op, std::string_view detail, Site site,
          std::string_view other = {});
/// The same, at the calling thread's line.
void note(Kind kind, std::string_view op, std::string_view detail = {});

struct MemoryUse {
  int device;
  std::size_t allocated;
  std::size_t reserved;
  std::size_t capacity;
};

/// Keeps the highest use in each interval of time. May be called under the lock.
void note(const MemoryUse& use);

}  // namespace foothill::runtime::journal
