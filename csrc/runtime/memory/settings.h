#pragma once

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
};

/// Parses `key:value,key:value`. Throws ValueError for what the vendor's allocator refuses.
AllocatorSettings parse_allocator_settings(std::string_view text);

}  // namespace foothill::runtime
