#include "chip/chips.h"

#include <algorithm>

namespace foothill::chip {
namespace {

constexpr std::size_t operator""_MiB(unsigned long long mebibytes) {
  return mebibytes << 20U;
}

// Names and SoC numbers: Ascend/pytorch, torch_npu/csrc/core/npu/NpuVariables.h.
// Cores and L2 cache: hicann/runtime, src/platform/platform_config.
// Memory: what users' public logs report, which varies with the driver. Without such a log it is
// assumed: that of a chip with the same nominal size, or else the nominal size itself.
constexpr bool kAssumed = true;

const std::vector<Chip>& known_chips() {
  static const std::vector<Chip> table = {
      // Name, SoC number, family, cube cores, vector cores, L2 cache, memory, aliases.
      {"Ascend910B1", 220, &k910B, 24, 48, 192_MiB, 62423_MiB, kAssumed},
      {"Ascend910B2", 221, &k910B, 24, 48, 192_MiB, 62423_MiB, !kAssumed, {"a2"}},
      {"Ascend910B2C", 222, &k910B, 24, 48, 192_MiB, 62432_MiB},
      {"Ascend910B3", 223, &k910B, 20, 40, 192_MiB, 62420_MiB},
      {"Ascend910B4", 224, &k910B, 20, 40, 96_MiB, 30208_MiB},
      {"Ascend910B4-1", 225, &k910B, 20, 40, 168_MiB, 30208_MiB, kAssumed},
      {"Ascend910_9391", 250, &k910_93, 24, 48, 192_MiB, 62740_MiB, kAssumed, {"a3"}},
      {"Ascend910_9392", 251, &k910_93, 24, 48, 192_MiB, 62740_MiB, kAssumed},
      {"Ascend910_9381", 252, &k910_93, 24, 48, 192_MiB, 62740_MiB, kAssumed},
      {"Ascend910_9382", 253, &k910_93, 24, 48, 192_MiB, 62740_MiB},
      {"Ascend910_9372", 254, &k910_93, 20, 40, 192_MiB, 62740_MiB, kAssumed},
      {"Ascend910_9362", 255, &k910_93, 20, 40, 168_MiB, 62740_MiB, kAssumed},
      {"Ascend910_9363", 256, &k910_93, 20, 40, 168_MiB, 62740_MiB, kAssumed},
      {"Ascend950PR_9579", 260, &k950, 28, 56, 128_MiB, 131072_MiB, kAssumed},
      {"Ascend950PR_957b", 260, &k950, 28, 56, 112_MiB, 114688_MiB, kAssumed},
      {"Ascend950PR_9589", 260, &k950, 32, 64, 128_MiB, 131072_MiB, kAssumed},
      {"Ascend950PR_9599", 260, &k950, 36, 72, 128_MiB, 131072_MiB, kAssumed, {"950", "a5"}},
      {"Ascend950DT_9581", 260, &k950, 32, 64, 128_MiB, 147456_MiB, kAssumed},
      {"Ascend950DT_9582", 260, &k950, 32, 64, 128_MiB, 98304_MiB, kAssumed},
      {"Ascend950DT_9591", 260, &k950, 36, 72, 128_MiB, 147456_MiB, kAssumed},
      {"Ascend950DT_9592", 260, &k950, 36, 72, 128_MiB, 98304_MiB, kAssumed},
      {"Ascend310P1", 200, &k310P, 10, 8, 16_MiB, 22888_MiB, kAssumed},
      {"Ascend310P2", 201, &k310P},
      {"Ascend310P3", 202, &k310P, 8, 7, 16_MiB, 44280_MiB, !kAssumed, {"310p"}},
      {"Ascend310P4", 203, &k310P},
      {"Ascend310P5", 204, &k310P, 8, 7, 16_MiB, 22888_MiB, kAssumed},
      {"Ascend310P7", 205, &k310P, 8, 7, 16_MiB, 22888_MiB, kAssumed},
      {"Ascend910PremiumA", 100, &k910A, 32, 0, 32_MiB, 32768_MiB, kAssumed},
      {"Ascend910ProA", 101, &k910A, 32, 0, 32_MiB, 32768_MiB, kAssumed},
      {"Ascend910A", 102, &k910A, 32, 0, 32_MiB, 32768_MiB, kAssumed},
      {"Ascend910ProB", 103, &k910A, 30, 0, 32_MiB, 32768_MiB, kAssumed},
      // Not emulated: whoever types "910B" means the later family.
      {"Ascend910B", 104, &k910A},
      {"Ascend310B1", 240, &k310B, 1, 1, 4_MiB, 32768_MiB, kAssumed},
      {"Ascend310B2", 241, &k310B, 1, 1, 4_MiB, 32768_MiB, kAssumed},
      {"Ascend310B3", 242, &k310B, 1, 1, 4_MiB, 32768_MiB, kAssumed},
      {"Ascend310B4", 243, &k310B, 1, 1, 4_MiB, 32768_MiB, kAssumed, {"310b"}},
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
  auto row = std::ranges::find(known_chips(), name, &Chip::name);
  if (row == known_chips().end() && name.starts_with(k950.name)) {  // It has dozens of variants.
    row = std::ranges::find(known_chips(), k950.name, &Chip::name);
  }
  Chip chip = row == known_chips().end() ? Chip{} : *row;
  chip.name = name;
  return chip;
}

}  // namespace foothill::chip
