#pragma once

#include <string>

#include "runtime/findings/severity.h"

/// What becomes of work that the chip refuses and that the emulator could do.
namespace foothill::runtime::limits {

void set_severity(Severity severity) noexcept;
/// False under `--limits off`.
bool enforced() noexcept;

/// Throws `message` under `--limits error`. Under `warn` it warns, once for each line, and returns.
/// Does nothing under `off`, or for what `foothill.allow` names. Not to be called under the lock.
void refuse(const char* op, const std::string& message);

}  // namespace foothill::runtime::limits
