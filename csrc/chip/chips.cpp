#include "chip/chips.h"

#include <algorithm>

namespace foothill::chip {
namespace {

constexpr std::size_t operator""_MiB(unsigned long long mebibytes) {
  return mebibytes << 20U;
}

// Names and SoC numbers: Ascend/pytorch, torch_npu/csrc/core/npu/NpuVariables.h.
// Cores and L2 cache: hicann/runtime, src/platform/platform_config/cann/*.ini.
// Memory: what users' public logs report, which varies with the driver. A row marked "as" has no
// such log, and takes the figure of a chip with the same nominal size.
const std::vector<Chip>& known_chips() {
  static const std::vector<Chip> table = {
      // Name, SoC number, family, cube cores, vector cores, memory, L2 cache, alias.
      {"Ascend910B1", 220, &k910B, 24, 48, 62423_MiB, 192_MiB},  // as 910B2
      {"Ascend910B2", 221, &k910B, 24, 48, 62423_MiB, 192_MiB, "a2"},
      {"Ascend910B2C", 222, &k910B, 24, 48, 62432_MiB, 192_MiB},
      {"Ascend910B3", 223, &k910B, 20, 40, 62420_MiB, 192_MiB},
      {"Ascend910B4", 224, &k910B, 20, 40, 30208_MiB, 96_MiB},
      {"Ascend910B4-1", 225, &k910B},
      {"Ascend910_9391", 250, &k910_93, 24, 48, 62740_MiB, 192_MiB, "a3"},  // as 9382
      {"Ascend910_9392", 251, &k910_93, 24, 48, 62740_MiB, 192_MiB},        // as 9382
      {"Ascend910_9381", 252, &k910_93, 24, 48, 62740_MiB, 192_MiB},        // as 9382
      {"Ascend910_9382", 253, &k910_93, 24, 48, 62740_MiB, 192_MiB},
      {"Ascend910_9372", 254, &k910_93, 20, 40, 62740_MiB, 192_MiB},  // as 9382
      {"Ascend910_9362", 255, &k910_93, 20, 40, 62740_MiB, 168_MiB},  // as 9382
      {"Ascend910_9363", 256, &k910_93, 20, 40, 62740_MiB, 168_MiB},  // as 9382
      {"Ascend310P1", 200, &k310P},
      {"Ascend310P2", 201, &k310P},
      {"Ascend310P3", 202, &k310P, 8, 7, 44280_MiB, 16_MiB, "310p"},
      {"Ascend310P4", 203, &k310P},
      {"Ascend310P5", 204, &k310P},
      {"Ascend310P7", 205, &k310P},
      {"Ascend910PremiumA", 100, &k910A},
      {"Ascend910ProA", 101, &k910A},
      {"Ascend910A", 102, &k910A},
      {"Ascend910ProB", 103, &k910A},
      {"Ascend910B", 104, &k910A},
      {"Ascend310B1", 240, &k310B},
      {"Ascend310B2", 241, &k310B},
      {"Ascend310B3", 242, &k310B},
      {"Ascend310B4", 243, &k310B},
      {"Ascend950", 260, &k950},
  };
  return table;
}

}  // namespace

std::vector<Chip> emulated_chips() {
  std::vector<Chip> chips = known_chips();
  std::erase_if(chips, [](const Chip& chip) { return chip.memory == 0; });
  return chips;
}

Chip find_chip(std::string_view name) {
  // The vendor gives all variants of the 950 one number.
  const std::string_view key = name.starts_with(k950.name) ? k950.name : name;
  const auto row = std::ranges::find(known_chips(), key, &Chip::name);
  Chip chip = row == known_chips().end() ? Chip{} : *row;
  chip.name = name;
  return chip;
}

}  // namespace foothill::chip
