#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "check/footprint.h"
#include "runtime/streams/task.h"

namespace foothill::execute {

/// The memory of one run of an interpreted kernel, which loads and stores by address. It keeps each
/// access inside a tensor, and remembers the bytes for the race checker. Emulator only.
class KernelMemory {
 public:
  /// The storage of a tensor.
  struct Region {
    check::Range bytes;
    bool on_device = true;
  };

  /// One load or store of a block of elements.
  struct Transfer {
    std::span<const check::Address> addresses;
    /// Which of the addresses to use. Empty for all.
    std::span<const bool> mask;
    /// The elements, one for each address.
    std::byte* values;
    std::size_t itemsize;
    bool store;
    /// Which argument the addresses were derived from. Unknown for those out of a table.
    std::optional<std::size_t> argument;
    /// Whether to go on where an address is outside: into another tensor, or else not at all.
    bool tolerant;
  };

  /// A kernel is `deferred` if it runs after its launch, when its tensors may have been freed.
  KernelMemory(const std::vector<Region>& arguments, bool deferred);

  /// Copies the elements. If one is outside its tensor, it copies none and returns that index.
  std::optional<std::size_t> transfer(const Transfer& transfer);

  /// Adds every byte of device memory that was loaded or stored.
  void add_accesses(runtime::Accesses& accesses);

 private:
  /// A set of bytes, as ranges.
  class Touched {
   public:
    void add(check::Range bytes);
    /// Sorted, and with gaps between them.
    const std::vector<check::Range>& merged();

   private:
    std::vector<check::Range> ranges_;
    std::size_t merged_size_ = 0;
  };

  struct Tracked {
    Region region;
    Touched loaded;
    Touched stored;
  };

  /// Elements that follow each other, in the block and in memory.
  struct Run {
    std::size_t first;
    check::Range bytes;
    std::size_t region;
  };

  /// The index of a region that has the bytes, which is added if it is not yet known.
  std::optional<std::size_t> find(check::Range bytes);

  /// The arguments, and then whatever else the kernel has reached.
  std::vector<Tracked> regions_;
  std::vector<Run> runs_;
  bool deferred_;
};

}  // namespace foothill::execute
