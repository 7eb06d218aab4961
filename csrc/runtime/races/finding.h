#pragma once

#include <c10/core/Stream.h>

#include <cstdint>
#include <optional>
#include <string>

#include "check/footprint.h"
#include "runtime/base/interpreter.h"
#include "runtime/findings/places.h"

namespace foothill::runtime::races {

/// One of the two accesses of a race.
struct Party {
  const char* op;
  /// Unknown for some accesses of the host.
  std::optional<bool> write;
  /// One that the program can name: for a collective, the stream that it was called on.
  c10::Stream stream;
  Site site;
  /// For a collective: whether `stream` has not been made to wait for it.
  bool unwaited = false;
};

/// A race, with all that its report needs.
struct Finding {
  enum class Kind : std::uint8_t {
    /// Two streams use one block.
    kRace,
    /// The earlier access was to a block that has since been freed.
    kReuse,
    /// The host wrote to the source of an upload, `earlier`. `later` is where that came to light.
    kChangedSource,
    /// The host, `later`, touched the target of a download, `earlier`.
    kEarlyAccess,
    /// The same, but `later` has only the line where that came to light.
    kEarlyAccessWithoutLine,
  };

  Kind kind;
  Party earlier;
  Party later;
  /// Counted from the start of the block.
  check::Range bytes;
  /// The stream that the block was allocated on. None for pinned memory.
  std::optional<c10::Stream> owner;
  Site allocated;
  /// For kReuse: where the freed block had been allocated.
  Site allocated_before;
};

/// A copy of an op's name that lives for ever, as `Party::op` must.
const char* lasting_name(const std::string& op);

/// The report: what happened, where, and the call that would have prevented it.
std::string describe(const Finding& finding);

}  // namespace foothill::runtime::races
