#pragma once

#include <c10/core/Device.h>

#include <string>

#include "runtime/base/interpreter.h"

/// What may fail, or waste memory, on a card, and is never an error here. None of this may be
/// called under the lock.
namespace foothill::runtime::hazards {

/// Tells the report, and warns once for each line. Does nothing under `--limits off`, or for what
/// `foothill.allow` names.
void warn(const char* op, const std::string& text, Site site);

/// The program has called `set_device` on this thread.
void note_choice_of_card(c10::DeviceIndex device) noexcept;
/// Tells the report if the thread is on card 0 only because it is new, in a process whose main
/// thread has chosen another. Cheap.
void note_use_of_current_card(const char* op);

}  // namespace foothill::runtime::hazards
