#pragma once

#include <array>
#include <cstddef>
#include <limits>
#include <string_view>

namespace foothill::runtime {

inline constexpr std::size_t kMiB = std::size_t{1} << 20;

/// The keys of PYTORCH_NPU_ALLOC_CONF that have an effect here.
struct AllocatorSettings {
  std::size_t max_split_size = std::numeric_limits<std::size_t>::max();
  std::size_t max_non_split_rounding = 20 * kMiB;
  std::size_t large_segment_size = 20 * kMiB;
  double memory_fraction = 1.0;
  bool expandable = false;
  /// It only makes a card refuse captures.
  bool has_expandable_pinned_memory = false;
  /// The step in which an expandable segment of large blocks grows.
  std::size_t expandable_page = 20 * kMiB;
  /// With expandable segments, blocks of 2 MiB or more start at a multiple of this, unless it is 0.
  std::size_t alignment = 16384;
  /// The bytes that are added to each request. The chip decides it.
  std::size_t padding = 32;
  /// For sizes up to 2 MiB, up to 4 MiB and so on: the steps to round to, between powers of two.
  std::array<std::size_t, 16> divisions{};
};

/// Parses `key:value,key:value`. Throws ValueError for what the vendor's allocator refuses.
AllocatorSettings parse_allocator_settings(std::string_view text);

/// PYTORCH_NPU_ALLOC_CONF or PYTORCH_ALLOC_CONF, parsed.
AllocatorSettings settings_from_environment();

/// The settings after `_set_allocator_settings(text)`, which takes only some keys.
AllocatorSettings changed_settings(AllocatorSettings settings, std::string_view text);

// These two are the allocator's.

/// Changes the settings of every card, for the allocations from now on.
void set_allocator_settings(std::string_view text);
/// Whether the address lies in an expandable segment.
bool is_expandable(const void* data);

}  // namespace foothill::runtime
