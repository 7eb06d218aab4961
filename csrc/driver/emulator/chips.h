#pragma once

#include <span>

#include "driver/driver.h"

namespace foothill::driver {

/// The chips that the emulator can present.
std::span<const Chip> chips();

}  // namespace foothill::driver
