#pragma once

#include <c10/core/Stream.h>

#include <cstddef>
#include <cstdint>
#include <unordered_map>
#include <vector>

/// What the allocator did, and who asked for it, for PyTorch's memory viewer. One history serves
/// all cards, and every function here is thread-safe.
namespace foothill::runtime::history {

enum class Action : std::uint8_t {
  kAlloc,
  kFreeRequested,
  kFreeCompleted,
  kSegmentAlloc,
  kSegmentFree,
  kSegmentMap,
  kSegmentUnmap,
  kOutOfMemory,
};

/// The number of a call stack, which only `Settings::read_stack`'s owner can look up. 0 is none.
using Stack = std::uint32_t;

struct Entry {
  Action action;
  c10::Stream stream;
  const void* data;
  /// Of a block, the bytes that were asked for.
  std::size_t size;
  /// Nanoseconds since the Unix epoch.
  std::int64_t time;
  /// A block's is that of its allocation, also when it is freed.
  Stack stack;
  /// For `kOutOfMemory`, the bytes that the card had free.
  std::size_t device_free;
};

struct Settings {
  /// How many of the latest entries to keep for each card. With 0, only live blocks are followed.
  std::size_t max_entries = 0;
  /// Null for no stacks. It may wait for the GIL.
  Stack (*read_stack)() = nullptr;
};

/// Starts to record, or goes on with other settings.
void start(Settings settings);
/// Stops, and forgets what was recorded.
void stop();

/// The entries that are kept, oldest first for each card.
std::vector<Entry> entries();
/// By address, the stack of each block that was allocated during the recording and is still active.
std::unordered_map<const void*, Stack> stacks_of_blocks();

// What the allocator calls. Each returns at once unless a history is being recorded.

/// Reads the stack for the allocation that this thread is about to make. Call it without the lock.
void note_caller();
void allocated(c10::Stream stream, const void* data, std::size_t requested);
/// Its owner has let go of the block. Another stream may still be using it.
void freed(c10::Stream stream, const void* data, std::size_t requested);
/// The block is back in the cache. One that was only lent leaves no entry.
void recycled(const void* data);
void segment_added(c10::Stream stream, const void* data, std::size_t size);
void segment_released(c10::Stream stream, const void* data, std::size_t size);
/// An expandable segment has grown, or shrunk.
void pages_mapped(c10::Stream stream, const void* data, std::size_t size);
void pages_unmapped(c10::Stream stream, const void* data, std::size_t size);
void out_of_memory(c10::Stream stream, std::size_t size, std::size_t device_free);

}  // namespace foothill::runtime::history
