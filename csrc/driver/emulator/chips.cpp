#include "driver/emulator/chips.h"

#include <vector>

namespace foothill::driver {

std::span<const Chip> chips() {
  constexpr std::size_t kMiB = std::size_t{1} << 20;
  // Names and SoC numbers: Ascend/pytorch, torch_npu/csrc/core/npu/NpuVariables.h.
  // Cores and L2 cache: hicann/runtime, src/platform/platform_config/cann/*.ini.
  // Memory: what users' public logs report, which varies with the driver. A row marked "as" has
  // no such log and takes the figure of a chip with the same nominal size.
  static const std::vector<Chip> table = {
      {"Ascend910B1", 220, 24, 48, 62423 * kMiB, 192 * kMiB},  // as 910B2
      {"Ascend910B2", 221, 24, 48, 62423 * kMiB, 192 * kMiB},
      {"Ascend910B2C", 222, 24, 48, 62432 * kMiB, 192 * kMiB},
      {"Ascend910B3", 223, 20, 40, 62420 * kMiB, 192 * kMiB},
      {"Ascend910B4", 224, 20, 40, 30208 * kMiB, 96 * kMiB},
      {"Ascend910_9391", 250, 24, 48, 62740 * kMiB, 192 * kMiB},  // as 9382
      {"Ascend910_9392", 251, 24, 48, 62740 * kMiB, 192 * kMiB},  // as 9382
      {"Ascend910_9381", 252, 24, 48, 62740 * kMiB, 192 * kMiB},  // as 9382
      {"Ascend910_9382", 253, 24, 48, 62740 * kMiB, 192 * kMiB},
      {"Ascend910_9372", 254, 20, 40, 62740 * kMiB, 192 * kMiB},  // as 9382
      {"Ascend910_9362", 255, 20, 40, 62740 * kMiB, 168 * kMiB},  // as 9382
      {"Ascend310P3", 202, 8, 7, 44280 * kMiB, 16 * kMiB},
  };
  return table;
}

}  // namespace foothill::driver
