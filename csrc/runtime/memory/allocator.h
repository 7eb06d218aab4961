#pragma once

#include <c10/core/StorageImpl.h>

#include <cstddef>
#include <span>
#include <vector>

#include "torch_adapter/device_allocator.h"

namespace foothill::runtime {

/// The caching allocator of device memory. It allocates on the current device and stream.
///
/// A DataPtr's context is always its data, which `_lazy_clone` and `raw_allocate` rely on.
torch_adapter::DeviceAllocator& allocator();

/// Throws torch.OutOfMemoryError, in the vendor's words, if the card has no room.
c10::DataPtr allocate(std::size_t bytes, c10::Stream stream);

/// Gives the storage a new block of `bytes` bytes, with as much of the old contents as fits.
void resize_storage(c10::StorageImpl& storage, std::size_t bytes);

/// As `record_stream`, for the block that starts at `data`, until as many calls of `end_use`.
void begin_use(const void* data, c10::Stream stream);
void end_use(const void* data, c10::Stream stream);
/// Undoes `record_stream`.
void forget_use(const void* data, c10::Stream stream);

/// The device whose memory `data` points into. Throws if there is none.
c10::DeviceIndex device_of(const void* data);

/// Whether the bytes lie in a segment that the allocator holds, free or not.
bool is_mapped(const void* data, std::size_t bytes);
/// The bytes that were asked for, of the allocation that `data` points into, or none. It is slow.
std::span<const std::byte> allocation_at(const void* data);
/// How many segments have gone back to the driver, ever.
std::uint64_t segments_released();

/// One allocation from the driver, and the blocks that it is cut into, by their addresses.
struct SegmentSnapshot {
  struct Block {
    const void* data;
    std::size_t size;
    std::size_t requested;
    bool allocated;
    /// Allocated, or freed and still in use on another stream.
    bool active;
  };

  c10::Stream stream;
  /// {0, 0} for the default pool, and for a private one that has no user left.
  torch_adapter::PoolId pool;
  bool small;
  std::vector<Block> blocks;
};

/// The segments of every card.
std::vector<SegmentSnapshot> snapshot();

/// An allocation or a release of device memory.
struct MemoryEvent {
  void* data;
  /// The block's size, or minus that for a release.
  std::int64_t change;
  /// The stream that the block was allocated on.
  c10::Stream stream;
  /// The card's totals afterwards, in bytes.
  std::size_t allocated;
  std::size_t reserved;
};

/// It is called under the lock, and must not throw.
using MemoryObserver = void (*)(const MemoryEvent& event);
void add_observer(MemoryObserver observer);

/// Gives back the idle segments of a private pool whose last user has gone. Takes a `PoolIndex`.
void release_pool(std::uint64_t pool);

double memory_fraction(c10::DeviceIndex device);
void set_memory_fraction(c10::DeviceIndex device, double fraction);

// See Note [Lending].

/// A cached block of the stream's that the statistics still count as free, or null.
void* lend(std::size_t bytes, c10::Stream stream);
/// Takes back a block, lent or allocated. False if `data` is not one.
bool release(void* data) noexcept;
/// Turns a lent block of `device` into an allocated one, in place. False if `data` is no such
/// block.
bool claim(c10::DataPtr& data, c10::DeviceIndex device);

}  // namespace foothill::runtime
