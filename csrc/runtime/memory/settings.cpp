#include "runtime/memory/settings.h"

#include <c10/util/Exception.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <map>
#include <string>

namespace foothill::runtime {
namespace {

// Source: Ascend/pytorch, torch_npu/csrc/core/npu/NPUAllocatorConfig.h.
constexpr auto kKeysWithoutEffect = std::to_array<std::string_view>({
    "base_addr_aligned_kb",
    "expandable_segments",
    "garbage_collection_threshold",
    "multi_stream_lazy_reclaim",
    "page_size",
    "pin_memory_expandable_segments",
    "pinned_max_cached_size_mb",
    "pinned_max_round_threshold_mb",
    "pinned_mem_register",
    "pinned_reserve_segment_size_mb",
    "pinned_use_background_threads",
    "release_lock_on_npumalloc",
    "roundup_power2_divisions",
    "segment_size_mb",
    "throw_on_npumalloc_oom",
});

constexpr std::string_view kName = "PYTORCH_NPU_ALLOC_CONF";
constexpr std::size_t kMaxMegabytes = std::size_t{1} << 40;

/// A value may be a list in brackets, whose commas separate nothing.
std::map<std::string, std::string> split(std::string_view text) {
  std::map<std::string, std::string> values;
  std::string item;
  bool in_list = false;
  for (const char character : std::string(text) + ',') {
    in_list = character == '[' || (in_list && character != ']');
    if (character != ',' || in_list) {
      if (std::isspace(static_cast<unsigned char>(character)) == 0) {
        // No setting goes beyond ASCII, and an error that quotes one must be valid UTF-8.
        item += static_cast<unsigned char>(character) < 128 ? character : '?';
      }
    } else if (!item.empty()) {
      const std::size_t colon = item.find(':');
      TORCH_CHECK_VALUE(colon != std::string::npos, kName, ": expected key:value, but got '", item,
                        "'");
      values[item.substr(0, colon)] = item.substr(colon + 1);
      item.clear();
    }
  }
  TORCH_CHECK_VALUE(!in_list, kName, ": a '[' is never closed");
  return values;
}

template <typename Number>
Number number(const std::string& key, const std::string& value, Number least, Number most) {
  Number result{};
  const char* const end = value.data() + value.size();
  const auto [stop, error] = std::from_chars(value.data(), end, result);
  TORCH_CHECK_VALUE(error == std::errc{} && stop == end && result >= least && result <= most, kName,
                    ": ", key, " must be a number from ", least, " to ", most, ", but got '", value,
                    "'");
  return result;
}

std::size_t megabytes(const std::string& key, const std::string& value, std::size_t least) {
  return number(key, value, least, kMaxMegabytes) * kMiB;
}

}  // namespace

AllocatorSettings parse_allocator_settings(std::string_view text) {
  AllocatorSettings settings;
  bool expandable = false;
  bool collects_garbage = false;
  // Keys come in alphabetical order, so the segment size is known before the two that it bounds.
  for (const auto& [key, value] : split(text)) {
    if (key == "large_segment_size_mb") {
      settings.large_segment_size = megabytes(key, value, 11);
    } else if (key == "max_non_split_rounding_mb") {
      settings.max_non_split_rounding = megabytes(key, value, settings.large_segment_size / kMiB);
    } else if (key == "max_split_size_mb") {
      settings.max_split_size = megabytes(key, value, settings.large_segment_size / kMiB);
    } else if (key == "per_process_memory_fraction") {
      settings.memory_fraction = number(key, value, 0.0, 1.0);
    } else {
      TORCH_CHECK_VALUE(std::ranges::count(kKeysWithoutEffect, key) == 1, kName,
                        ": Unrecognized key '", key, "' in NPU allocator config");
      expandable |= key == "expandable_segments" && value == "True";
      collects_garbage |= key == "garbage_collection_threshold";
    }
  }
  const bool splits_less = settings.max_split_size != AllocatorSettings{}.max_split_size;
  TORCH_CHECK_VALUE(!expandable || !(splits_less || collects_garbage), kName,
                    ": `max_split_size_mb` or `garbage_collection_threshold`, cannot be enabled "
                    "with `expandable_segments`, please set `expandable_segments` to `False`.");
  return settings;
}

}  // namespace foothill::runtime
