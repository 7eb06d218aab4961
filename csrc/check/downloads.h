#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "check/page_guard.h"
#include "check/shadow.h"
#include "check/transfer.h"

namespace foothill::check {

/// What the host sees in place of bytes that have not arrived.
struct Poison {
  std::uint8_t byte;
  /// For booleans, which have no spare value: each shows its opposite instead.
  bool negate = false;
};

/// The host bytes that a download is still to write, as far as the host can know. Not thread safe.
///
/// Note [Early access by the host]
/// A download has really happened by the time it gets here. Three things show that the host has
/// touched its target before waiting, and none of them can be set off by a correct program:
///
/// - PyTorch's CPU ops, `tolist` and NumPy declare their accesses, which `touch` checks by byte.
/// - A page that holds nothing but the target gets a `PageGuard`, which catches any other code.
/// - The rest shares a page with bytes that the program may use, even in a system call, so it is
///   never guarded. It is saved and overwritten with poison instead. An undeclared read then gets a
///   wrong value on every run, and an undeclared write is found when the download ends.
class Downloads {
 public:
  struct Download {
    Transfer transfer;
    /// Where the block's contents end. The rest of that page is padding, which nobody uses.
    Address block_end = 0;
    /// Without it, the host sees the true bytes at once.
    std::optional<Poison> poison;
    PageGuard::OnAccess on_access;
  };

  /// A download, and bytes of it that the host has touched.
  struct Touched {
    Transfer download;
    Range bytes;
  };

  /// Call it once the bytes are written. They must not be pending: see `remove`.
  void add(Download download);
  /// Stops watching `bytes`, which are about to be freed or written by a later download.
  void remove(Range bytes);
  /// Ends the downloads that `done` covers.
  void complete(const Clock& done);

  /// The downloads that an access of the host certainly touches. They show their true bytes from
  /// then on, and stay pending for further calls of this method.
  std::vector<Touched> touch(const Footprint& bytes, Coverage coverage);
  /// The undeclared writes that have been found since the last call.
  std::vector<Touched> take_overwritten();

  bool empty() const { return by_end_.empty(); }
  bool overlaps(Range bytes) const;
  /// The downloads that are pending there. One may come more than once.
  std::vector<Transfer> overlapping(Range bytes) const;
  /// What a device would read there. Nothing if the host can read just that.
  std::optional<std::vector<std::byte>> device_view(Range bytes) const;

 private:
  /// A part of a download's target. It is guarded, or saved, or neither once it has been touched.
  struct Segment {
    Range bytes;
    std::shared_ptr<const Download> download;
    std::unique_ptr<PageGuard> guard;
    std::vector<std::byte> saved;
  };
  using Segments = std::map<Address, Segment>;

  void watch(Range bytes, const std::shared_ptr<const Download>& download);
  void insert(Segment segment);
  Segments::iterator erase(Segments::iterator segment);
  /// Gives the host the true bytes.
  void reveal(Segment& segment);
  bool covers(const Footprint& bytes) const;

  /// Disjoint. A later download replaces an earlier one: whoever waits for it waits for both.
  Segments by_end_;
  CompletionOrder order_;
  std::vector<Touched> overwritten_;
};

}  // namespace foothill::check
