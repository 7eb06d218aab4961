#include "runtime/memory/allocator.h"

#include <c10/util/flat_hash_map.h>

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "driver/visible_devices.h"
#include "runtime/base/context.h"
#include "runtime/base/immortal.h"
#include "runtime/base/lock.h"
#include "runtime/dry/contents.h"
#include "runtime/dry/ledger.h"
#include "runtime/dry/mode.h"
#include "runtime/findings/limits.h"
#include "runtime/memory/device_memory.h"
#include "runtime/memory/history.h"
#include "runtime/memory/holders.h"
#include "runtime/races/tracker.h"
#include "runtime/streams/backlog.h"
#include "runtime/streams/stream.h"
#include "runtime/streams/submit.h"

namespace foothill::runtime {
namespace {

using c10::CachingAllocator::Stat;
using c10::CachingAllocator::StatArray;

constexpr std::size_t kExabyte = std::size_t{1} << 60;

struct Memory {
  std::array<std::unique_ptr<DeviceMemory>, driver::kMaxDevices> devices;
  /// Every block that is lent or allocated, by its address.
  ska::flat_hash_map<const void*, Block*> blocks;
  std::vector<MemoryObserver> observers;
  /// Read from the environment when they are first needed.
  std::optional<AllocatorSettings> settings;
  std::string (*describe_holders)(c10::DeviceIndex device) = nullptr;
};

Memory& memory() {
  static auto& instance = immortal<Memory>();
  return instance;
}

/// The caller holds the lock.
AllocatorSettings& current_settings() {
  std::optional<AllocatorSettings>& settings = memory().settings;
  if (!settings) {
    settings.emplace(settings_from_environment()).padding = current_chip().family->padding;
  }
  return *settings;
}

/// The caller holds the lock and has checked the index.
DeviceMemory& memory_of(c10::DeviceIndex device) {
  auto& slot = memory().devices[device];
  if (!slot) {
    slot = std::make_unique<DeviceMemory>(device, current_settings());
  }
  return *slot;
}

DeviceMemory& memory_of(const Block& block) {
  return *memory().devices[block.segment->stream.device_index()];
}

bool in_use(c10::DeviceIndex device) {
  const Lock lock;
  return memory().devices[device] != nullptr;
}

Block* find_block(const void* data) {
  const auto found = memory().blocks.find(data);
  return found == memory().blocks.end() ? nullptr : found->second;
}

void notify_observers(const Block& block, int sign) {
  const DeviceStats& stats = memory_of(block).cache().stats();
  const MemoryEvent event{.data = block.data,
                          .change = sign * static_cast<std::int64_t>(block.size),
                          .stream = block.segment->stream,
                          .allocated = total(stats.allocated_bytes),
                          .reserved = total(stats.reserved_bytes)};
  for (const MemoryObserver observer : memory().observers) {
    observer(event);
  }
}

void count_as_allocated(Block& block, Site site) {
  races::allocated(block.data, block.segment->stream, site);
  memory_of(block).cache().allocate(block);
  history::allocated(block.segment->stream, block.data, block.requested);
  notify_observers(block, 1);
  block.site = site;
  if (dry::is_on()) [[unlikely]] {
    dry::set_contents(block.data, {});
    dry::ledger::allocated(block.segment->stream.device_index(), block.data, block.size, site,
                           total(memory_of(block).cache().stats().reserved_bytes));
  }
}

Site allocating_site() {
  return dry::is_on() ? interpreter().current_site() : races::current_site();
}

std::string holders_of(c10::DeviceIndex device) {
  return memory().describe_holders == nullptr ? "" : memory().describe_holders(device);
}

/// Under `--limits warn`, a dry run hears once of a full card.
void warn_if_first_overfull(c10::DeviceIndex device) {
  const std::string error = [device] {
    const Lock lock;
    return memory_of(device).take_withheld_error();
  }();
  if (!error.empty()) {
    limits::refuse("allocation", error + holders_of(device));
  }
}

void delete_block(void* data) {
  release(data);
}

/// From the start of one block to the start of another.
void copy_on_device(c10::Stream stream, void* to, const void* from, std::size_t bytes) {
  if (bytes == 0) {
    return;
  }
  const auto access = [bytes](const void* block, bool write) {
    return check::Access{
        .bytes = check::Footprint(check::Range::of(block, bytes)), .write = write, .block = block};
  };
  const auto step = [=](c10::Stream on) {
    if (dry::is_on()) {
      const bool is_large = bytes >= dry::threshold();
      dry::set_contents(to, is_large ? dry::Contents{.stand_in = true} : dry::contents_of(from));
      if (is_large) {
        dry::blank(to, bytes);
        return;
      }
    }
    driver().copy(handle(on), to, from, bytes, driver::CopyKind::kDeviceToDevice);
  };
  submit(stream, {.name = "storage copy",
                  .accesses = std::array{access(from, false), access(to, true)},
                  .run = [&](Accesses& /*revealed*/) { step(stream); },
                  .record = [&](Accesses& /*revealed*/) { return make_node(step); }});
}

void for_each_stat(DeviceStats& stats, void (Stat::*change)()) {
  for (StatArray* group : {&stats.allocation, &stats.segment, &stats.active, &stats.inactive_split,
                           &stats.allocated_bytes, &stats.reserved_bytes, &stats.active_bytes,
                           &stats.inactive_split_bytes, &stats.requested_bytes}) {
    for (Stat& stat : *group) {
      (stat.*change)();
    }
  }
  (stats.oversize_allocations.*change)();
  (stats.oversize_segments.*change)();
}

class Allocator final : public torch_adapter::DeviceAllocator {
 public:
  c10::DataPtr allocate(std::size_t bytes) override {
    return runtime::allocate(bytes, current_stream(current_device()));
  }

  c10::DeleterFnPtr raw_deleter() const override { return delete_block; }

  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    copy_on_device(current_stream(current_device()), to, from, bytes);
  }

  bool initialized() override { return is_initialized(); }

  void emptyCache(PoolId /*pool*/) override {
    const auto count = static_cast<c10::DeviceIndex>(runtime_device_count());
    for (c10::DeviceIndex device = 0; device < count; ++device) {
      if (in_use(device)) {
        synchronize_device(device);  // As the vendor's does, so a program may rely on it.
        const Lock lock;
        memory_of(device).empty_cache();
      }
    }
  }

  void recordStream(const c10::DataPtr& data, c10::Stream stream) override {
    handle(stream);  // Refuses a stream that is not ours now, and not when the block is freed.
    const Lock lock;
    Block* block = find_block(data.get());
    if (block != nullptr && stream != block->segment->stream) {
      memory_of(*block).held().record_use(block, stream);
    }
  }

  DeviceStats getDeviceStats(c10::DeviceIndex device) override {
    device = checked_device(device);
    const Lock lock;
    return memory_of(device).cache().stats();
  }

  void resetAccumulatedStats(c10::DeviceIndex device) override {
    device = checked_device(device);
    const Lock lock;
    DeviceStats& stats = memory_of(device).cache().stats();
    for_each_stat(stats, &Stat::reset_accumulated);
    stats.num_alloc_retries = stats.num_ooms = stats.num_sync_all_streams = 0;
    stats.num_device_alloc = stats.num_device_free = 0;
  }

  void resetPeakStats(c10::DeviceIndex device) override {
    device = checked_device(device);
    const Lock lock;
    for_each_stat(memory_of(device).cache().stats(), &Stat::reset_peak);
  }

  std::pair<std::size_t, std::size_t> getMemoryInfo(c10::DeviceIndex device) override {
    const driver::MemoryInfo info = driver().memory_info(checked_device(device));
    return {info.free, info.total};
  }
};

}  // namespace

torch_adapter::DeviceAllocator& allocator() {
  static auto& instance = immortal<Allocator>();
  return instance;
}

c10::DataPtr allocate(std::size_t bytes, c10::Stream stream) {
  initialize();
  const c10::DeviceIndex device = checked_device(stream.device_index());
  TORCH_CHECK_WITH(OutOfMemoryError, bytes < kExabyte,
                   "NPU out of memory. Tried to allocate more than 1EB memory.");
  if (bytes == 0) {
    return {nullptr, nullptr, delete_block, stream.device()};
  }
  const Site site = allocating_site();
  history::note_caller();
  c10::DataPtr data;
  try {
    const Lock lock;
    Block& block = memory_of(device).take(bytes, stream, PoolRoute::pool_for(stream));
    memory().blocks.emplace(block.data, &block);
    count_as_allocated(block, site);
    data = {block.data, block.data, delete_block, stream.device()};
  } catch (const c10::OutOfMemoryError& error) {
    C10_THROW_ERROR(OutOfMemoryError, error.msg() + holders_of(device));
  }
  if (dry::is_on()) [[unlikely]] {
    warn_if_first_overfull(device);
  }
  return data;
}

void resize_storage(c10::StorageImpl& storage, std::size_t bytes) {
  TORCH_CHECK(storage.resizable(), "Trying to resize storage that is not resizable");
  const c10::Stream stream = current_stream(storage.device().index());
  c10::DataPtr data = allocate(bytes, stream);
  copy_on_device(stream, data.get(), storage.data(), std::min(bytes, storage.nbytes()));
  storage.set_data_ptr(std::move(data));
  storage.set_nbytes(bytes);
}

void begin_use(const void* data, c10::Stream stream) {
  const Lock lock;
  if (Block* block = find_block(data)) {
    memory_of(*block).held().begin_use(block, stream);
  }
}

void release_pool(std::uint64_t pool) {
  const auto count = static_cast<c10::DeviceIndex>(runtime_device_count());
  for (c10::DeviceIndex device = 0; device < count; ++device) {
    if (in_use(device)) {
      const Lock lock;
      memory_of(device).release_pool(pool);
    }
  }
}

void forget_use(const void* data, c10::Stream stream) {
  const Lock lock;
  if (Block* block = find_block(data)) {
    memory_of(*block).held().forget_use(block, stream);
  }
}

void end_use(const void* data, c10::Stream stream) {
  const Lock lock;
  if (Block* block = find_block(data)) {
    memory_of(*block).held().end_use(block, stream);
  }
}

c10::DeviceIndex device_of(const void* data) {
  const Lock lock;
  const auto& devices = memory().devices;
  const auto* const found = std::ranges::find_if(
      devices, [data](const auto& device) { return device && device->cache().contains(data, 1); });
  TORCH_CHECK(found != devices.end(), "The pointer ", data, " is not in the memory of any npu");
  return static_cast<c10::DeviceIndex>(found - devices.begin());
}

bool is_mapped(const void* data, std::size_t bytes) {
  const Lock lock;
  return std::ranges::any_of(memory().devices, [=](const auto& device) {
    return device && device->cache().contains(data, bytes);
  });
}

std::span<const std::byte> allocation_at(const void* data) {
  const Lock lock;
  for (const auto& [start, block] : memory().blocks) {
    if (data >= start && data < block->data + block->requested) {
      return {static_cast<const std::byte*>(start), block->requested};
    }
  }
  return {};
}

std::uint64_t segments_released() {
  const Lock lock;
  return DeviceMemory::segments_released();
}

std::vector<SegmentSnapshot> snapshot() {
  const Lock lock;
  std::vector<SegmentSnapshot> segments;
  for (const auto& device : memory().devices) {
    if (!device) {
      continue;
    }
    const Segment* previous = nullptr;
    for (const Block* block : device->cache().blocks()) {
      if (block->state == Block::State::kUnmapped) {  // Each mapped run shows as a segment.
        previous = nullptr;
        continue;
      }
      const Segment& segment = *block->segment;
      if (std::exchange(previous, &segment) != &segment) {
        segments.push_back({.stream = segment.stream,
                            .pool = id_of(segment.pool),
                            .small = segment.small,
                            .blocks = {}});
      }
      const bool allocated = block->state == Block::State::kAllocated;
      const bool active = allocated || block->state == Block::State::kHeld;
      segments.back().blocks.push_back({.data = block->data,
                                        .size = block->size,
                                        .requested = active ? block->requested : 0,
                                        .allocated = allocated,
                                        .active = active});
    }
  }
  return segments;
}

std::vector<LiveBlock> live_blocks(c10::DeviceIndex device) {
  const Lock lock;
  std::vector<LiveBlock> live;
  for (const auto& [data, block] : memory().blocks) {
    if (block->state == Block::State::kAllocated &&
        block->segment->stream.device_index() == device) {
      live.push_back({.data = data, .size = block->size, .site = block->site});
    }
  }
  return live;
}

void describe_holders_with(std::string (*describe)(c10::DeviceIndex device)) {
  memory().describe_holders = describe;
}

void set_allocator_settings(std::string_view text) {
  const Lock lock;
  current_settings() = changed_settings(current_settings(), text);
  for (const auto& device : memory().devices) {
    if (device) {
      device->set_settings(current_settings());
    }
  }
}

bool is_expandable(const void* data) {
  const Lock lock;
  return std::ranges::any_of(memory().devices, [data](const auto& device) {
    return device && device->cache().is_expandable(data);
  });
}

void add_observer(MemoryObserver observer) {
  const Lock lock;
  memory().observers.push_back(observer);
}

double memory_fraction(c10::DeviceIndex device) {
  device = checked_device(device);
  const Lock lock;
  return memory_of(device).fraction();
}

void set_memory_fraction(c10::DeviceIndex device, double fraction) {
  TORCH_CHECK_VALUE(fraction >= 0 && fraction <= 1, "Invalid fraction value: ", fraction,
                    ". Allowed range: 0~1");
  device = checked_device(device);
  const Lock lock;
  memory_of(device).set_fraction(fraction);
}

void* lend(std::size_t bytes, c10::Stream stream) {
  if (bytes == 0 || bytes >= kExabyte || backlog::any()) {  // See Note [A blocked stream].
    return nullptr;
  }
  const Lock lock;
  Block* block =
      memory_of(stream.device_index()).take_cached(bytes, stream, PoolRoute::pool_for(stream));
  if (block == nullptr) {
    return nullptr;
  }
  memory().blocks.emplace(block->data, block);
  return block->data;
}

bool release(void* data) noexcept {
  const Lock lock;
  const auto found = memory().blocks.find(data);
  if (found == memory().blocks.end()) {
    return false;
  }
  Block& block = *found->second;
  memory().blocks.erase(found);
  DeviceMemory& device = memory_of(block);
  if (block.state == Block::State::kAllocated) {
    device.cache().free(block);
    history::freed(block.segment->stream, block.data, block.requested);
    notify_observers(block, -1);
    races::freed(block.data);
    if (dry::is_on()) [[unlikely]] {
      dry::ledger::freed(block.data, total(device.cache().stats().reserved_bytes));
    }
  }
  if (!device.held().hold(&block, block.data, block.size)) {
    device.recycle(block);
  }
  return true;
}

bool claim(c10::DataPtr& data, c10::DeviceIndex device) {
  const Site site = allocating_site();
  history::note_caller();
  const Lock lock;
  Block* block = find_block(data.get_context());
  if (block == nullptr || block->state != Block::State::kLent ||
      block->segment->stream.device_index() != device) {
    return false;
  }
  count_as_allocated(*block, site);
  data.release_context();
  data = {block->data, block->data, delete_block, block->segment->stream.device()};
  return true;
}

}  // namespace foothill::runtime
