#include "runtime/memory/settings.h"

#include <c10/util/Exception.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <charconv>
#include <cstdlib>
#include <map>
#include <optional>
#include <span>
#include <sstream>
#include <string>

namespace foothill::runtime {
namespace {

// Source: Ascend/pytorch, torch_npu/csrc/core/npu: NPUAllocatorConfig.cpp, and setAllocatorSettings
// in NPUCachingAllocator.cpp. They leave some keys to PyTorch's c10/core/AllocatorConfig.cpp.
constexpr auto kSwitchesWithoutEffect = std::to_array<std::string_view>({
    "multi_stream_lazy_reclaim",
    "pinned_mem_register",
    "pinned_use_background_threads",
    "release_lock_on_npumalloc",
    "throw_on_npumalloc_oom",
});
constexpr auto kSizesWithoutEffect = std::to_array<std::string_view>({
    "pinned_max_cached_size_mb",
    "pinned_max_round_threshold_mb",
    "pinned_reserve_segment_size_mb",
});
constexpr auto kKeysThatCanChange = std::to_array<std::string_view>({
    "expandable_segments",
    "max_non_split_rounding_mb",
    "max_split_size_mb",
    "per_process_memory_fraction",
    "pinned_max_cached_size_mb",
    "pinned_max_round_threshold_mb",
    "release_lock_on_npumalloc",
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

bool boolean(const std::string& key, const std::string& value) {
  TORCH_CHECK_VALUE(value == "True" || value == "False", kName, ": ", key,
                    " must be True or False, but got '", value, "'");
  return value == "True";
}

std::size_t power_of_two(const std::string& key, const std::string& value, std::size_t least) {
  const std::size_t result = number(key, value, least, kMaxMegabytes);
  TORCH_CHECK_VALUE(result == 0 || std::has_single_bit(result), kName, ": ", key,
                    " takes powers of 2, but got '", value, "'");
  return result;
}

/// `4`, or `[256:1,512:2,>:8]`, whose sizes are in MiB. The first also holds for smaller blocks.
void parse_divisions(const std::string& key, const std::string& value,
                     std::span<std::size_t> into) {
  if (!value.starts_with('[') || !value.ends_with(']')) {
    std::ranges::fill(into, power_of_two(key, value, 1));
    return;
  }
  std::optional<std::size_t> last;
  std::istringstream items(value.substr(1, value.size() - 2));
  for (std::string item; std::getline(items, item, ',');) {
    const std::size_t colon = item.find(':');
    TORCH_CHECK_VALUE(colon != std::string::npos, kName, ": ", key,
                      " expected size:divisions, but got '", item, "'");
    const std::string size = item.substr(0, colon);
    const std::size_t divisions = power_of_two(key, item.substr(colon + 1), 0);
    if (size == ">") {
      std::ranges::fill(into.subspan(last.value_or(0) + 1), divisions);
      continue;
    }
    const std::size_t index =
        std::min<std::size_t>(std::bit_width(power_of_two(key, size, 1)), into.size()) - 1;
    std::ranges::fill(last ? into.subspan(index, 1) : into.first(index + 1), divisions);
    last = index;
  }
}

AllocatorSettings with_values(AllocatorSettings settings,
                              const std::map<std::string, std::string>& values) {
  const AllocatorSettings defaults;
  bool collects_garbage = false;
  // Keys come in alphabetical order, so the segment size is known before those that it bounds.
  for (const auto& [key, value] : values) {
    if (key == "base_addr_aligned_kb") {
      settings.alignment = number<std::size_t>(key, value, 0, 16) * 1024;
    } else if (key == "expandable_segments") {
      settings.expandable = boolean(key, value);
    } else if (key == "pin_memory_expandable_segments") {
      settings.has_expandable_pinned_memory = boolean(key, value);
    } else if (key == "garbage_collection_threshold") {
      collects_garbage = number(key, value, 0.0, 1.0) > 0;
    } else if (key == "large_segment_size_mb") {
      settings.expandable_page = settings.large_segment_size = megabytes(key, value, 11);
    } else if (key == "max_non_split_rounding_mb") {
      settings.max_non_split_rounding = megabytes(key, value, settings.large_segment_size / kMiB);
    } else if (key == "max_split_size_mb") {
      settings.max_split_size = megabytes(key, value, settings.large_segment_size / kMiB);
    } else if (key == "page_size") {
      TORCH_CHECK_VALUE(value == "1g", kName, ": page_size must be 1g, but got '", value, "'");
      settings.expandable_page = 1024 * kMiB;
    } else if (key == "per_process_memory_fraction") {
      settings.memory_fraction = number(key, value, 0.0, 1.0);
    } else if (key == "roundup_power2_divisions") {
      parse_divisions(key, value, settings.divisions);
    } else if (key == "segment_size_mb") {
      const std::size_t page = number<std::size_t>(key, value, 20, 512) * kMiB;
      if (settings.expandable_page == defaults.expandable_page) {
        settings.expandable_page = page;
      }
    } else if (std::ranges::count(kSwitchesWithoutEffect, key) == 1) {
      boolean(key, value);
    } else {
      TORCH_CHECK_VALUE(std::ranges::count(kSizesWithoutEffect, key) == 1, kName,
                        ": Unrecognized key '", key, "' in NPU allocator config");
      megabytes(key, value, 0);
    }
  }
  const bool splits_less = settings.max_split_size != defaults.max_split_size;
  TORCH_CHECK_VALUE(!settings.expandable || !(splits_less || collects_garbage), kName,
                    ": `max_split_size_mb` or `garbage_collection_threshold`, cannot be enabled "
                    "with `expandable_segments`, please set `expandable_segments` to `False`.");
  return settings;
}

}  // namespace

AllocatorSettings parse_allocator_settings(std::string_view text) {
  return with_values({}, split(text));
}

AllocatorSettings settings_from_environment() {
  const char* const vendors = std::getenv("PYTORCH_NPU_ALLOC_CONF");
  const char* const general = std::getenv("PYTORCH_ALLOC_CONF");
  TORCH_CHECK(vendors == nullptr || general == nullptr,
              "Both PYTORCH_NPU_ALLOC_CONF and PYTORCH_ALLOC_CONF have been set, please set only "
              "one of them.");
  const char* const text = vendors != nullptr ? vendors : general;
  return parse_allocator_settings(text == nullptr ? "" : text);
}

AllocatorSettings changed_settings(AllocatorSettings settings, std::string_view text) {
  const std::map<std::string, std::string> values = split(text);
  for (const auto& [key, value] : values) {
    TORCH_CHECK_VALUE(std::ranges::count(kKeysThatCanChange, key) == 1,
                      "torch_npu.npu.memory._set_allocator_settings() unsupported setting: ", key);
  }
  if (!values.empty()) {  // PyTorch resets these two each time.
    settings.max_split_size = AllocatorSettings().max_split_size;
    settings.divisions = {};
  }
  return with_values(settings, values);
}

}  // namespace foothill::runtime
