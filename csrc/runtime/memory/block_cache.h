#pragma once

#include <c10/core/CachingDeviceAllocator.h>
#include <c10/util/FunctionRef.h>

#include <array>
#include <cstddef>
#include <deque>
#include <list>
#include <map>
#include <set>
#include <vector>

#include "check/record.h"
#include "runtime/memory/pools.h"
#include "runtime/memory/settings.h"

namespace foothill::runtime {

using c10::CachingDeviceAllocator::DeviceStats;

/// One allocation from the driver. Its blocks only ever serve one stream and one pool.
struct Segment {
  char* data;
  std::size_t size;
  c10::Stream stream;
  PoolIndex pool;
  bool small;
  /// Breaks ties between equal blocks. Addresses would, too, but differently on every run.
  std::uint64_t serial;
  std::size_t active_blocks = 0;
  /// For an expandable segment: the step in which it is mapped. See Note [Expandable segments].
  std::size_t page = 0;
};

struct Block {
  enum class State : std::uint8_t {
    kFree,
    /// Out of the cache, but free as far as the statistics know. See Note [Lending].
    kLent,
    kAllocated,
    /// Freed by its owner, and still in use on another stream.
    kHeld,
    /// Addresses of an expandable segment that have no memory behind them.
    kUnmapped,
  };

  Segment* segment = nullptr;
  char* data = nullptr;
  std::size_t size = 0;
  std::size_t requested = 0;
  State state = State::kFree;
  /// The line that allocated it.
  check::Site site = check::Site::kUnknown;
  Block* previous = nullptr;
  Block* next = nullptr;
};

/// The vendor's policy for cutting one device's segments into blocks, and the statistics that
/// follow from it. It never calls a driver, never touches the memory, and is not thread safe.
///
/// A block goes from `take` through `allocate` and `free` to `recycle`, or from `take` straight
/// to `recycle`, which leaves no trace.
class BlockCache {
 public:
  explicit BlockCache(const AllocatorSettings& settings);

  /// The size of the segment to add when `take` finds nothing for `bytes`.
  std::size_t segment_size(std::size_t bytes) const;
  void add_segment(void* data, std::size_t bytes, c10::Stream stream, PoolIndex pool);
  /// Visits the segments that are entirely free, and forgets those for which `visit` says true.
  void for_each_idle_segment(c10::function_ref<bool(const Segment&)> visit);
  /// The idle segments to release first for `bytes`, if `max_split_size_mb` keeps them whole.
  std::vector<const Segment*> oversize_segments_for(std::size_t bytes, c10::Stream stream,
                                                    PoolIndex pool);
  bool contains(const void* data, std::size_t bytes) const;
  /// Every block of every segment, by address.
  std::vector<const Block*> blocks() const;

  /// The best cached block for `bytes`, cut to size, or null.
  Block* take(std::size_t bytes, c10::Stream stream, PoolIndex pool);
  void allocate(Block& block);
  void free(Block& block);
  void recycle(Block& block);

  // Note [Expandable segments]
  // With `expandable_segments`, a stream's blocks lie in one range of addresses that is larger than
  // the card. Pages are mapped where a block needs them, so free neighbours join whatever their
  // history, and whole free pages can be unmapped between blocks in use.

  /// The first bytes of an unmapped block.
  struct Extension {
    Block* gap;
    std::size_t bytes;
  };

  /// What to map so that `take` finds a block for `bytes`. Nothing if no segment has room.
  std::vector<Extension> extensions_for(std::size_t bytes, c10::Stream stream,
                                        PoolIndex pool) const;
  /// The addresses that a new segment for `bytes` needs, on a card of that capacity.
  std::size_t expandable_size(std::size_t bytes, std::size_t capacity) const;
  void add_expandable_segment(void* data, std::size_t size, std::size_t bytes, c10::Stream stream,
                              PoolIndex pool);
  void map(Extension extension);
  /// Visits each run of whole free pages, and counts it as unmapped if `unmap` says true. Then it
  /// forgets the segments that have no page left, after `release`.
  void unmap_idle_pages(
      c10::function_ref<bool(const Segment&, char* data, std::size_t bytes)> unmap,
      c10::function_ref<void(const Segment&)> release);
  bool is_expandable(const void* data) const;

  const AllocatorSettings& settings() const { return settings_; }
  void set_settings(const AllocatorSettings& settings);
  DeviceStats& stats() { return stats_; }

 private:
  struct Key {
    PoolIndex pool;
    c10::StreamId stream;
    std::size_t size;
    std::uint64_t segment;
    const char* data;
    auto operator<=>(const Key&) const = default;
  };
  struct Entry {
    Key key;
    Block* block;
    bool operator<(const Entry& other) const { return key < other.key; }
  };
  using FreeList = std::set<Entry>;

  std::size_t block_size(std::size_t bytes) const;
  std::size_t page_for(std::size_t bytes) const;
  /// The free block that the vendor's allocator would choose, or the end of the list.
  FreeList::iterator choose(FreeList& list, const Key& wanted) const;
  /// Cuts the block after `size` bytes, and returns the rest, in the same state and in no list.
  Block& split(Block& block, std::size_t size);
  void count_mapped(const Segment& segment, std::int64_t bytes);
  static Entry entry(Block& block);
  FreeList& free_list(bool small) { return free_lists_[small ? 0 : 1]; }
  void insert(Block& block);
  void erase(Block& block);
  Block& new_block(const Block& value);
  void absorb_next(Block& block);
  void count_segment(const Segment& segment, int sign);
  void count_active(const Block& block, int sign);
  void count_allocated(const Block& block, int sign);

  AllocatorSettings settings_;
  DeviceStats stats_;
  std::list<Segment> segments_;
  std::array<FreeList, 2> free_lists_;
  /// The unmapped blocks, by their segment's serial and their address.
  std::map<std::pair<std::uint64_t, const char*>, Block*> gaps_;
  // Blocks and tree nodes are reused, so that a warm cache never calls malloc.
  std::deque<Block> blocks_;
  std::vector<Block*> spare_blocks_;
  std::vector<FreeList::node_type> spare_nodes_;
  std::uint64_t segments_added_ = 0;
};

}  // namespace foothill::runtime
