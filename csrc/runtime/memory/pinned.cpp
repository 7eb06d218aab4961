#include "runtime/memory/pinned.h"

#include <ATen/Context.h>

#include <bit>
#include <map>
#include <utility>
#include <vector>

#include "runtime/base/context.h"
#include "runtime/base/immortal.h"
#include "runtime/base/lock.h"
#include "runtime/memory/held_blocks.h"
#include "runtime/races/tracker.h"
#include "torch_adapter/device_allocator.h"

namespace foothill::runtime {
namespace {

constexpr std::size_t kLargestBlock = std::size_t{1} << 62;

void delete_pinned(void* data);

class PinnedAllocator final : public torch_adapter::HostAllocator {
 public:
  c10::DataPtr allocate(std::size_t bytes) override {
    // `Tensor.is_pinned` answers no until PyTorch itself has seen the device start.
    at::globalContext().lazyInitDevice(kNpu);
    initialize();
    void* data = nullptr;
    if (bytes > 0) {
      const Site site = races::current_site();
      const Lock lock;
      data = take(std::bit_ceil(std::min(bytes, kLargestBlock)));
      races::allocated_pinned(data, bytes, site);
    }
    return {data, data, delete_pinned, c10::Device(c10::kCPU)};
  }

  c10::DeleterFnPtr raw_deleter() const override { return delete_pinned; }

  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

  bool record_event(void* data, void* /*context*/, c10::Stream stream) override {
    const Lock lock;
    void* block = block_of(data);
    if (block != nullptr) {
      held_.record_use(block, stream);
    }
    return block != nullptr;
  }

  void empty_cache() override {
    const Lock lock;
    held_.collect([this](void* block) { recycle(block); });
    for (const auto& [size, blocks] : std::exchange(cached_, {})) {
      for (void* block : blocks) {
        sizes_.erase(block);
        releasing_driver().free_pinned(block, size);
        races::unmapped(block, size);
        stats_.allocations.decrease(1);
        stats_.allocated_bytes.decrease(size);
        ++stats_.num_host_free;
      }
    }
  }

  torch_adapter::HostStats get_stats() override {
    const Lock lock;
    return stats_;
  }

  void reset_accumulated_stats() override {
    const Lock lock;
    for_each_stat(&Stat::reset_accumulated);
    stats_.num_host_alloc = stats_.num_host_free = 0;
  }

  void reset_peak_stats() override {
    const Lock lock;
    for_each_stat(&Stat::reset_peak);
  }

  void free(void* block) {
    if (block == nullptr) {
      return;
    }
    const Lock lock;
    races::freed(block);
    if (!held_.hold(block, block, sizes_.at(block))) {
      recycle(block);
    }
  }

  /// The start of the block that `data` points into, or null. The caller holds the lock.
  void* block_of(const void* data) const {
    auto after = sizes_.upper_bound(data);
    if (after == sizes_.begin()) {
      return nullptr;
    }
    const auto [block, size] = *--after;
    return data < static_cast<char*>(block) + size ? block : nullptr;
  }

 private:
  using Stat = c10::CachingAllocator::Stat;

  void* take(std::size_t size) {
    held_.collect([this](void* block) { recycle(block); });
    if (cached_[size].empty()) {
      void* fresh = driver().allocate_pinned(size);
      TORCH_CHECK_WITH(OutOfMemoryError, fresh != nullptr, "The host cannot pin ",
                       torch_adapter::format_size(size), " of memory.");
      sizes_.emplace(fresh, size);
      cached_[size].push_back(fresh);
      stats_.allocations.increase(1);
      stats_.allocated_bytes.increase(size);
      ++stats_.num_host_alloc;
    }
    void* block = cached_[size].back();
    cached_[size].pop_back();
    stats_.active_requests.increase(1);
    stats_.active_bytes.increase(size);
    return block;
  }

  void recycle(void* block) {
    const std::size_t size = sizes_.at(block);
    cached_[size].push_back(block);
    stats_.active_requests.decrease(1);
    stats_.active_bytes.decrease(size);
  }

  void for_each_stat(void (Stat::*change)()) {
    for (Stat* stat : {&stats_.active_requests, &stats_.active_bytes, &stats_.allocations,
                       &stats_.allocated_bytes}) {
      (stat->*change)();
    }
  }

  std::map<void*, std::size_t, std::less<>> sizes_;
  std::map<std::size_t, std::vector<void*>> cached_;
  HeldBlocks<void*> held_;
  torch_adapter::HostStats stats_;
};

PinnedAllocator& instance() {
  static auto& pinned = immortal<PinnedAllocator>();
  return pinned;
}

void delete_pinned(void* data) {
  instance().free(data);
}

}  // namespace

torch_adapter::HostAllocator& pinned_allocator() {
  return instance();
}

void* pinned_block(const void* data) {
  const Lock lock;
  return instance().block_of(data);
}

}  // namespace foothill::runtime
