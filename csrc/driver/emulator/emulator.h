#pragma once

#include <memory>

#include "driver/driver.h"

namespace foothill::driver {

/// A machine with `cards` emulated cards. Device memory is host memory, and all work is done
/// before the call that gave it returns.
std::unique_ptr<Driver> make_emulator(Chip chip, int cards);

}  // namespace foothill::driver
