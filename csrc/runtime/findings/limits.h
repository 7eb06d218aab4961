#pragma once

#include <string>
#include <string_view>

#include "runtime/findings/error_codes.h"
#include "runtime/findings/severity.h"

/// What becomes of work that the chip refuses and that the emulator could do.
namespace foothill::runtime::limits {

void set_severity(Severity severity) noexcept;
/// False under `--limits off`.
bool enforced() noexcept;

/// Throws `message` under `--limits error`. Under `warn` it warns, once for each line, and returns.
/// Does nothing under `off`, or for what `foothill.allow` names. Not to be called under the lock.
void refuse(const char* op, const std::string& message, ErrorCode code = {});
/// The same, where the card raises a ValueError.
void refuse_value(const char* op, const std::string& message);

/// Tells the report that one call was not checked against all limits. The reason follows "since".
void note_unjudged(std::string_view reason);

}  // namespace foothill::runtime::limits
