#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "chip/family.h"

namespace foothill::chip {

/// All that Foothill knows about one chip.
struct Chip {
  /// As `get_device_name()` gives it.
  std::string name;
  /// As `get_soc_version()` gives it.
  int soc_version = -1;
  const Family* family = &kUnknown;
  // Zero where no source gives the figure.
  int cube_cores = 0;
  int vector_cores = 0;
  std::size_t l2_cache = 0;
  std::size_t memory = 0;
  /// Whether no public log says how much of its memory a program gets.
  bool memory_is_assumed = false;
  /// Shorter names for `--chip`.
  // NOLINTNEXTLINE(readability-redundant-member-init): GCC warns of an omitted field without one.
  std::vector<std::string> aliases = {};
};

/// The chips that the emulator can present: those whose figures are known.
std::vector<Chip> emulated_chips();

/// The record of the chip with that name. An unknown name gives a record with only that name.
Chip find_chip(std::string_view name);

}  // namespace foothill::chip
