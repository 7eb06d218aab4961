#pragma once

#include <memory>

#include "driver/driver.h"

namespace foothill::driver {

/// Real cards, through Huawei's libraries. It counts them; every other call throws.
std::unique_ptr<Driver> make_cann();

}  // namespace foothill::driver
