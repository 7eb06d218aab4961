#pragma once

#include <memory>

#include "driver/driver.h"

namespace foothill::driver {

struct EmulatorOptions {
  /// Whether most device memory will never be touched, so that huge pages would only waste some.
  bool is_sparsely_used = false;
  /// Whether a full card still grants allocations.
  bool overcommits = false;
};

/// A machine with `cards` emulated cards. Device memory is host memory, and all work is done
/// before the call that gave it returns.
std::unique_ptr<Driver> make_emulator(Chip chip, int cards, EmulatorOptions options = {});

}  // namespace foothill::driver
