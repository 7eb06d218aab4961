#include "driver/emulator/chips.h"

#include <vector>

#include "driver/soc.h"

namespace foothill::driver {

std::span<const Chip> chips() {
  const auto row = [](const char* name, int cube_cores, int vector_cores, std::size_t memory_mib,
                      std::size_t l2_mib) {
    return Chip{name, soc_version(name), cube_cores, vector_cores, memory_mib << 20, l2_mib << 20};
  };
  // Cores and L2 cache: hicann/runtime, src/platform/platform_config/cann/*.ini.
  // Memory: what users' public logs report, which varies with the driver. A row marked "as" has
  // no such log and takes the figure of a chip with the same nominal size.
  static const std::vector<Chip> table = {
      row("Ascend910B1", 24, 48, 62423, 192),  // as 910B2
      row("Ascend910B2", 24, 48, 62423, 192),
      row("Ascend910B2C", 24, 48, 62432, 192),
      row("Ascend910B3", 20, 40, 62420, 192),
      row("Ascend910B4", 20, 40, 30208, 96),
      row("Ascend910_9391", 24, 48, 62740, 192),  // as 9382
      row("Ascend910_9392", 24, 48, 62740, 192),  // as 9382
      row("Ascend910_9381", 24, 48, 62740, 192),  // as 9382
      row("Ascend910_9382", 24, 48, 62740, 192),
      row("Ascend910_9372", 20, 40, 62740, 192),  // as 9382
      row("Ascend910_9362", 20, 40, 62740, 168),  // as 9382
      row("Ascend310P3", 8, 7, 44280, 16),
  };
  return table;
}

}  // namespace foothill::driver
