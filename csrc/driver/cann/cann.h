#pragma once

#include <memory>

#include "driver/driver.h"

namespace foothill::driver {

/// Real cards, through Huawei's libraries, each of which is loaded when it is first needed.
std::unique_ptr<Driver> make_cann();

}  // namespace foothill::driver
