#pragma once

#include <string>
#include <utility>

#include "runtime/memory/block_cache.h"
#include "runtime/memory/held_blocks.h"

namespace foothill::runtime {

/// One card's cache, which gets its segments from the driver. Not thread safe.
class DeviceMemory {
 public:
  DeviceMemory(c10::DeviceIndex device, const AllocatorSettings& settings);

  BlockCache& cache() { return cache_; }
  HeldBlocks<Block*>& held() { return held_; }
  double fraction() const { return fraction_; }
  void set_settings(AllocatorSettings settings);
  void set_fraction(double fraction) { fraction_ = fraction; }

  /// Null if that would need a new segment.
  Block* take_cached(std::size_t bytes, c10::Stream stream, PoolIndex pool);
  /// Throws torch.OutOfMemoryError.
  Block& take(std::size_t bytes, c10::Stream stream, PoolIndex pool);
  /// Puts a block that nobody uses any more back in the cache.
  void recycle(Block& block);
  void empty_cache();
  /// Gives back the idle segments of one pool, unless it still has users.
  void release_pool(PoolIndex pool);
  /// The first out-of-memory error that a dry run has gone past, once.
  std::string take_withheld_error() { return std::exchange(withheld_error_, {}); }

  /// On all cards, ever.
  static std::uint64_t segments_released();

 private:
  std::size_t allowed() const;
  bool has_room_for(std::size_t size);
  /// Adds what a block for `bytes` needs. Returns 0, or the size that the card had no room for.
  std::size_t grow(std::size_t bytes, c10::Stream stream, PoolIndex pool);
  bool add_segment(std::size_t size, c10::Stream stream, PoolIndex pool);
  /// As `grow`, for an expandable segment.
  std::size_t expand(std::size_t bytes, c10::Stream stream, PoolIndex pool);
  /// Gives an idle segment back to the driver, unless something still needs it.
  bool release(const Segment& segment);
  /// Throws, unless a dry run may go on. Then the card becomes just large enough.
  void out_of_memory(std::size_t size, std::size_t missing);
  std::string out_of_memory_text(std::size_t size);

  c10::DeviceIndex device_;
  BlockCache cache_;
  HeldBlocks<Block*> held_;
  double fraction_;
  /// The size that a dry run has stretched the card to, or 0.
  std::size_t stretched_to_ = 0;
  std::string withheld_error_;
};

/// The current value of a statistic, over both sizes of block.
std::size_t total(const c10::CachingAllocator::StatArray& stats);

}  // namespace foothill::runtime
