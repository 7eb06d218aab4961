#include "runtime/memory/device_memory.h"

#include <algorithm>

#include "driver/address_space.h"
#include "runtime/base/context.h"
#include "runtime/dry/ledger.h"
#include "runtime/dry/mode.h"
#include "runtime/memory/history.h"
#include "runtime/memory/keep_mapped.h"
#include "runtime/races/tracker.h"
#include "runtime/streams/backlog.h"

namespace foothill::runtime {
namespace {

std::uint64_t released = 0;

driver::AddressSpace* address_space() {
  return dynamic_cast<driver::AddressSpace*>(&driver());
}

bool is_still_needed(const Segment& segment, const char* data, std::size_t bytes) {
  return has_users(segment.pool) || backlog::any() ||
         KeepMapped::covers(check::Range::of(data, bytes));
}

}  // namespace

std::size_t total(const c10::CachingAllocator::StatArray& stats) {
  return stats[static_cast<std::size_t>(c10::CachingAllocator::StatType::AGGREGATE)].current;
}

DeviceMemory::DeviceMemory(c10::DeviceIndex device, const AllocatorSettings& settings)
    : device_(device), cache_(settings), fraction_(settings.memory_fraction) {
  set_settings(settings);
}

void DeviceMemory::set_settings(AllocatorSettings settings) {
  settings.expandable = settings.expandable && address_space() != nullptr;
  cache_.set_settings(settings);
}

Block* DeviceMemory::take_cached(std::size_t bytes, c10::Stream stream, PoolIndex pool) {
  held_.collect([this](Block* block) { recycle(*block); });
  return cache_.take(bytes, stream, pool);
}

Block& DeviceMemory::take(std::size_t bytes, c10::Stream stream, PoolIndex pool) {
  if (Block* block = take_cached(bytes, stream, pool)) {
    return *block;
  }
  if (grow(bytes, stream, pool) == 0) {
    return *cache_.take(bytes, stream, pool);
  }
  const std::vector<const Segment*> oversize = cache_.oversize_segments_for(bytes, stream, pool);
  cache_.for_each_idle_segment([&](const Segment& segment) {
    return std::ranges::count(oversize, &segment) != 0 && release(segment);
  });
  if (oversize.empty() || grow(bytes, stream, pool) != 0) {
    ++cache_.stats().num_alloc_retries;
    empty_cache();
    // Waiting for the held blocks may have freed one in a segment that is still in use.
    if (Block* block = cache_.take(bytes, stream, pool)) {
      return *block;
    }
    while (const std::size_t missing = grow(bytes, stream, pool)) {
      history::out_of_memory(stream, cache_.segment_size(bytes),
                             driver().memory_info(device_).free);
      out_of_memory(cache_.segment_size(bytes), missing);
    }
  }
  return *cache_.take(bytes, stream, pool);
}

void DeviceMemory::recycle(Block& block) {
  history::recycled(block.data);
  cache_.recycle(block);
}

void DeviceMemory::release_pool(PoolIndex pool) {
  cache_.for_each_idle_segment(
      [&](const Segment& segment) { return segment.pool == pool && release(segment); });
}

void DeviceMemory::empty_cache() {
  ++cache_.stats().num_sync_all_streams;
  held_.drain([this](Block* block) { recycle(*block); });
  cache_.for_each_idle_segment([this](const Segment& segment) { return release(segment); });
  const auto unmap = [this](const Segment& segment, char* data, std::size_t bytes) {
    if (is_still_needed(segment, data, bytes)) {
      return false;
    }
    address_space()->decommit(device_, data, bytes);
    races::unmapped(data, bytes);
    history::pages_unmapped(segment.stream, data, bytes);
    ++released;
    return true;
  };
  cache_.unmap_idle_pages(unmap, [](const Segment& segment) {
    address_space()->release_addresses(segment.data, segment.size);
  });
}

bool DeviceMemory::release(const Segment& segment) {
  if (is_still_needed(segment, segment.data, segment.size)) {
    return false;
  }
  driver().free(device_, segment.data, segment.size);
  races::unmapped(segment.data, segment.size);
  history::segment_released(segment.stream, segment.data, segment.size);
  ++released;
  return true;
}

std::uint64_t DeviceMemory::segments_released() {
  return released;
}

std::size_t DeviceMemory::allowed() const {
  const auto capacity = static_cast<double>(driver().memory_info(device_).total);
  return static_cast<std::size_t>(fraction_ * capacity);
}

bool DeviceMemory::has_room_for(std::size_t size) {
  return total(cache_.stats().reserved_bytes) + size <= std::max(allowed(), stretched_to_);
}

std::size_t DeviceMemory::grow(std::size_t bytes, c10::Stream stream, PoolIndex pool) {
  if (cache_.settings().expandable) {
    return expand(bytes, stream, pool);
  }
  const std::size_t size = cache_.segment_size(bytes);
  return add_segment(size, stream, pool) ? 0 : size;
}

std::size_t DeviceMemory::expand(std::size_t bytes, c10::Stream stream, PoolIndex pool) {
  std::vector<BlockCache::Extension> extensions = cache_.extensions_for(bytes, stream, pool);
  if (extensions.empty()) {
    const std::size_t size = cache_.expandable_size(bytes, driver().memory_info(device_).total);
    void* const data = address_space()->reserve_addresses(size);
    if (data == nullptr) {  // The host cannot give a huge card's addresses.
      const std::size_t fixed = cache_.segment_size(bytes);
      return add_segment(fixed, stream, pool) ? 0 : fixed;
    }
    cache_.add_expandable_segment(data, size, bytes, stream, pool);
    extensions = cache_.extensions_for(bytes, stream, pool);
  }
  std::size_t needed = 0;
  for (const BlockCache::Extension& extension : extensions) {
    needed += extension.bytes;
  }
  if (!has_room_for(needed) || !address_space()->commit(device_, needed)) {
    return needed;
  }
  for (const BlockCache::Extension& extension : extensions) {
    history::pages_mapped(stream, extension.gap->data, extension.bytes);
    cache_.map(extension);
  }
  return 0;
}

bool DeviceMemory::add_segment(std::size_t size, c10::Stream stream, PoolIndex pool) {
  if (!has_room_for(size)) {
    return false;
  }
  void* data = driver().allocate(device_, size);
  if (data == nullptr) {
    return false;
  }
  // A growing tensor leaves a trail of segments that are too small for it. A card can afford to
  // keep them; the host that emulates it may not. A graph or a blocked stream may be using idle
  // ones.
  cache_.for_each_idle_segment([&](const Segment& segment) {
    if (!segment.small && segment.size < size && !has_users(segment.pool) && !backlog::any()) {
      driver().discard(segment.data, segment.size);
    }
    return false;
  });
  cache_.add_segment(data, size, stream, pool);
  history::segment_added(stream, data, size);
  return true;
}

void DeviceMemory::out_of_memory(std::size_t size, std::size_t missing) {
  const std::size_t needed = total(cache_.stats().reserved_bytes) + missing;
  if (dry::is_on()) {
    dry::ledger::did_not_fit(device_, size);
  }
  // If the card was large enough already, the host has run out of addresses.
  if (!dry::passes_a_full_card() || has_room_for(missing)) {
    ++cache_.stats().num_ooms;
    C10_THROW_ERROR(OutOfMemoryError, out_of_memory_text(size));
  }
  if (std::exchange(stretched_to_, needed) == 0) {
    withheld_error_ = out_of_memory_text(size);
  }
}

std::string DeviceMemory::out_of_memory_text(std::size_t size) {
  using torch_adapter::format_size;
  const DeviceStats& stats = cache_.stats();
  const driver::MemoryInfo memory = driver().memory_info(device_);
  return c10::str("NPU out of memory. Tried to allocate ", format_size(size), " (NPU ",
                  static_cast<int>(device_), "; ", format_size(memory.total), " total capacity; ",
                  format_size(total(stats.allocated_bytes)), " already allocated; ",
                  format_size(total(stats.active_bytes)), " current active; ",
                  format_size(memory.free), " free; ",
                  fraction_ < 1 ? format_size(allowed()) + " allowed; " : "",
                  format_size(total(stats.reserved_bytes)),
                  " reserved in total by PyTorch).If reserved memory is >> allocated memory try "
                  "setting max_split_size_mb to avoid fragmentation.");
}

}  // namespace foothill::runtime
