#include "runtime/memory/block_cache.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <map>
#include <random>
#include <vector>

namespace foothill::runtime {
namespace {

c10::Stream stream() {
  return c10::Stream(c10::Stream::DEFAULT, c10::Device(c10::DeviceType::PrivateUse1, 0));
}

/// A cache over addresses that are never touched.
class Cache : public testing::Test {
 protected:
  Block& take(std::size_t bytes) {
    if (Block* block = cache.take(bytes, stream(), 0)) {
      return *block;
    }
    const std::size_t size = cache.segment_size(bytes);
    segments[std::bit_cast<char*>(next_address)] = size;
    cache.add_segment(std::bit_cast<void*>(next_address), size, stream(), 0);
    next_address += size;
    return *cache.take(bytes, stream(), 0);
  }

  /// Counts the gaps between `live` blocks by brute force, and checks that none overlap.
  void expect_statistics_of(std::vector<Block*> live) {
    std::ranges::sort(live, {}, &Block::data);
    std::int64_t gaps = 0;
    std::int64_t gap_bytes = 0;
    std::int64_t live_bytes = 0;
    for (const auto& [start, size] : segments) {
      const char* reached = start;
      const auto skip_to = [&](const char* address) {
        ASSERT_GE(address, reached);
        gaps += address > reached ? 1 : 0;
        gap_bytes += address - reached;
      };
      for (const Block* block : live) {
        if (block->data >= start && block->data < start + size) {
          skip_to(block->data);
          reached = block->data + block->size;
          live_bytes += static_cast<std::int64_t>(block->size);
        }
      }
      if (reached != start) {
        skip_to(start + size);
      }
    }
    ASSERT_EQ(cache.stats().inactive_split[0].current, gaps);
    ASSERT_EQ(cache.stats().inactive_split_bytes[0].current, gap_bytes);
    ASSERT_EQ(cache.stats().allocated_bytes[0].current, live_bytes);
  }

  BlockCache cache{AllocatorSettings{}};
  std::map<const char*, std::size_t> segments;
  std::uintptr_t next_address = 4096;
};

TEST_F(Cache, ABlockThatIsOnlyLentLeavesNoTrace) {
  Block& kept = take(100);
  cache.allocate(kept);
  const DeviceStats before = cache.stats();
  cache.recycle(take(5000));
  EXPECT_EQ(cache.stats().allocation[0].allocated, before.allocation[0].allocated);
  EXPECT_EQ(cache.stats().active_bytes[0].peak, before.active_bytes[0].peak);
  EXPECT_EQ(cache.stats().inactive_split_bytes[0].freed, before.inactive_split_bytes[0].freed);
}

TEST_F(Cache, RandomUseKeepsBlocksApartAndEndsInWholeSegments) {
  std::seed_seq seed{1};
  std::mt19937 random(seed);
  std::vector<Block*> live;
  const auto drop = [&](std::size_t index) {
    cache.free(*live[index]);
    cache.recycle(*live[index]);
    live.erase(live.begin() + static_cast<std::ptrdiff_t>(index));
  };
  for (int step = 0; step < 5000; ++step) {
    if (random() % 100 < live.size()) {
      drop(random() % live.size());
    } else {
      Block& temporary = take(1 + (random() % (kMiB << 2U)));
      const std::size_t bytes = 1 + (random() % (std::size_t{1} << (random() % 26)));
      live.push_back(&take(bytes));
      ASSERT_GE(live.back()->size, bytes + 32);
      cache.recycle(temporary);
      cache.allocate(*live.back());
    }
    ASSERT_NO_FATAL_FAILURE(expect_statistics_of(live));
  }
  while (!live.empty()) {
    drop(0);
  }
  cache.for_each_idle_segment(
      [&](const Segment& segment) { return segments.erase(segment.data) == 1; });
  EXPECT_TRUE(segments.empty());
  EXPECT_EQ(cache.stats().reserved_bytes[0].current, 0);
}

}  // namespace
}  // namespace foothill::runtime
