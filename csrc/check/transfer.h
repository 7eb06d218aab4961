#pragma once

#include <set>
#include <vector>

#include "check/clock.h"
#include "check/footprint.h"
#include "check/record.h"

namespace foothill::check {

/// A copy between a device and host memory that the host has not waited for.
struct Transfer {
  /// Real host memory.
  Range bytes;
  /// The start of the block that holds the bytes.
  Address block = 0;
  StreamIndex stream = 0;
  Record record;
};

/// Ranges of pending transfers in the order in which they end, so that a wait of the host costs
/// only as much as it completes.
class CompletionOrder {
 public:
  struct Entry {
    StreamIndex stream;
    Tick tick;
    Range bytes;
    auto operator<=>(const Entry&) const = default;
  };

  void insert(const Transfer& transfer, Range bytes) {
    entries_.insert({transfer.stream, transfer.record.tick, bytes});
  }

  void erase(const Transfer& transfer, Range bytes) {
    entries_.erase({transfer.stream, transfer.record.tick, bytes});
  }

  std::vector<Entry> covered_by(const Clock& done) const {
    std::vector<Entry> covered;
    for (auto entry = entries_.begin(); entry != entries_.end();) {
      if (entry->tick <= done[entry->stream]) {
        covered.push_back(*entry++);
      } else {
        entry = entries_.lower_bound({entry->stream + 1, 0, {}});
      }
    }
    return covered;
  }

 private:
  std::set<Entry> entries_;
};

}  // namespace foothill::check
