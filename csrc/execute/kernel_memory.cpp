#include "execute/kernel_memory.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "runtime/memory/allocator.h"
#include "runtime/streams/submit.h"

namespace foothill::execute {
namespace {

/// Beyond so many footprints, a kernel is only known to touch a tensor somewhere.
constexpr std::size_t kMostFootprints = 65536;

/// Gathers ranges of one length and one distance into a footprint, as the rows of a tile.
std::vector<check::Footprint> as_footprints(std::span<const check::Range> ranges) {
  const auto length = [&](std::size_t index) { return ranges[index].end - ranges[index].begin; };
  const auto step = [&](std::size_t index) {
    return ranges[index].begin - ranges[index - 1].begin;
  };
  std::vector<check::Footprint> footprints;
  for (std::size_t first = 0, end = 1; first < ranges.size(); first = end++) {
    while (end < ranges.size() && length(end) == length(first) && step(end) == step(first + 1)) {
      ++end;
    }
    check::Lattice rows;
    if (end - first > 1) {
      rows.push_back({.stride = step(first + 1), .count = static_cast<std::int64_t>(end - first)});
    }
    footprints.emplace_back(ranges[first], rows);
  }
  return footprints;
}

void add_ranges(runtime::Accesses& accesses, std::span<const check::Range> ranges, bool write,
                const void* block) {
  const std::vector<check::Footprint> footprints = as_footprints(ranges);
  if (footprints.size() > kMostFootprints) {
    const check::Footprint hull({.begin = ranges.front().begin, .end = ranges.back().end});
    accesses.push_back(
        {.bytes = hull, .write = write, .coverage = check::Coverage::kSome, .block = block});
    return;
  }
  for (const check::Footprint& bytes : footprints) {
    accesses.push_back({.bytes = bytes, .write = write, .block = block});
  }
}

}  // namespace

void KernelMemory::Touched::add(check::Range bytes) {
  ranges_.push_back(bytes);
  if (ranges_.size() > (2 * merged_size_) + 4096) {
    merged();
  }
}

const std::vector<check::Range>& KernelMemory::Touched::merged() {
  std::ranges::sort(ranges_);
  merged_size_ = 0;
  for (const check::Range range : ranges_) {
    if (merged_size_ > 0 && range.begin <= ranges_[merged_size_ - 1].end) {
      ranges_[merged_size_ - 1].end = std::max(ranges_[merged_size_ - 1].end, range.end);
    } else {
      ranges_[merged_size_++] = range;
    }
  }
  ranges_.resize(merged_size_);
  return ranges_;
}

KernelMemory::KernelMemory(const std::vector<Region>& arguments, bool deferred)
    : deferred_(deferred) {
  for (const Region& region : arguments) {
    regions_.push_back({.region = region, .loaded = {}, .stored = {}});
  }
}

std::optional<std::size_t> KernelMemory::find(check::Range bytes) {
  const auto known = std::ranges::find_if(
      regions_, [bytes](const Tracked& each) { return each.region.bytes.contains(bytes); });
  if (known != regions_.end()) {
    return known - regions_.begin();
  }
  const auto* data = std::bit_cast<const void*>(bytes.begin);
  const std::span<const std::byte> allocation = runtime::allocation_at(data);
  auto found = check::Range::of(allocation.data(), allocation.size());
  if (!found.contains(bytes)) {
    // The tensor may have been freed since the launch. Its memory is the kernel's all the same.
    if (!deferred_ || !runtime::is_mapped(data, bytes.memory().size())) {
      return std::nullopt;
    }
    found = bytes;
  }
  regions_.push_back({.region = {.bytes = found}, .loaded = {}, .stored = {}});
  return regions_.size() - 1;
}

std::optional<std::size_t> KernelMemory::transfer(const Transfer& transfer) {
  const auto itemsize = static_cast<check::Address>(transfer.itemsize);
  runs_.clear();
  std::optional<std::size_t> region = transfer.argument;
  std::size_t next = 0;  // The element that would continue the last run.
  for (std::size_t index = 0; index < transfer.addresses.size(); ++index) {
    if (!transfer.mask.empty() && !transfer.mask[index]) {
      continue;
    }
    // A wild address must not overflow.
    const check::Address begin = std::min(transfer.addresses[index], check::kNowhere - itemsize);
    const check::Range bytes{.begin = begin, .end = begin + itemsize};
    if (!region || !regions_.at(*region).region.bytes.contains(bytes)) {
      region = transfer.argument && !transfer.tolerant ? std::nullopt : find(bytes);
    }
    if (!region) {
      if (transfer.tolerant) {
        continue;
      }
      return index;
    }
    if (!runs_.empty() && index == next && runs_.back().bytes.end == begin &&
        runs_.back().region == *region) {
      runs_.back().bytes.end = bytes.end;
    } else {
      runs_.push_back({.first = index, .bytes = bytes, .region = *region});
    }
    next = index + 1;
  }

  const bool track = runtime::wants_accesses();
  for (const Run& run : runs_) {
    const std::span<std::byte> memory = run.bytes.memory();
    std::byte* values = transfer.values + (run.first * transfer.itemsize);
    if (transfer.store) {
      std::memcpy(memory.data(), values, memory.size());
    } else {
      std::memcpy(values, memory.data(), memory.size());
    }
    if (Tracked& tracked = regions_[run.region]; track && tracked.region.on_device) {
      (transfer.store ? tracked.stored : tracked.loaded).add(run.bytes);
    }
  }
  return std::nullopt;
}

void KernelMemory::add_accesses(runtime::Accesses& accesses) {
  for (Tracked& tracked : regions_) {
    const auto* block = std::bit_cast<const void*>(tracked.region.bytes.begin);
    add_ranges(accesses, tracked.loaded.merged(), /*write=*/false, block);
    add_ranges(accesses, tracked.stored.merged(), /*write=*/true, block);
  }
}

}  // namespace foothill::execute
