#pragma once

#include <string_view>

namespace foothill::driver {

/// What `get_soc_version()` gives for a chip of that name: -1 for an unknown one.
int soc_version(std::string_view chip);

}  // namespace foothill::driver
