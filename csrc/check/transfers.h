#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "check/clock.h"
#include "check/footprint.h"
#include "check/record.h"

namespace foothill::check {

/// What the host sees in place of bytes that have not arrived.
struct Poison {
  std::uint8_t byte;
  /// For booleans, which have no spare value: each shows its opposite instead.
  bool negate = false;
};

/// A copy between a device and host memory that the host has not waited for.
struct Transfer {
  /// Real host memory, which `Transfers` reads and writes.
  Range bytes;
  StreamIndex stream = 0;
  Record record;
};

/// The pending transfers of one block of host memory. Not thread safe.
///
/// A download has really happened by the time it gets here. Its bytes are put aside and poison is
/// left in their place, so that reading too early is wrong on every run. An upload leaves a digest
/// of its source, which shows later whether the host changed it too early.
class Transfers {
 public:
  /// Call it before a download writes `bytes`, which is no fault of the host's.
  void before_download(Range bytes);
  /// Call it afterwards. Without poison, the host sees the true bytes at once.
  void after_download(const Transfer& download, std::optional<Poison> poison);
  void after_upload(const Transfer& upload);

  /// What a device would read there. Nothing if that is just what the host sees.
  std::optional<std::vector<std::byte>> device_view(Range bytes) const;

  /// Ends the transfers that `done` covers. Returns the uploads found so far to have had their
  /// source changed, each once.
  std::vector<Transfer> settle(const Clock& done);

  bool empty() const {
    return downloads_.entries.empty() && uploads_.entries.empty() && changed_.empty();
  }

 private:
  struct Download {
    Transfer transfer;
    Poison poison;
    std::vector<std::byte> truth;
  };
  struct Upload {
    Transfer transfer;
    std::size_t digest;
  };

  /// Transfers by their bytes. It finds overlaps without a scan while their lengths are alike.
  template <typename Value>
  struct Index {
    std::map<std::tuple<Address, Address, StreamIndex>, Value> entries;
    std::int64_t longest = 0;
  };

  std::size_t digest(Range bytes) const;
  void verify(Upload& upload);
  void note_changed(const Transfer& upload);

  Index<Download> downloads_;
  Index<Upload> uploads_;
  std::vector<Transfer> changed_;
};

}  // namespace foothill::check
