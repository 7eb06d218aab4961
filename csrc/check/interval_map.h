#pragma once

#include <array>
#include <map>
#include <memory>
#include <utility>

#include "check/footprint.h"
#include "check/record.h"

namespace foothill::check {

/// The latest record for each byte, as disjoint ranges.
class IntervalMap {
 public:
  /// Replaces whatever the range held.
  void assign(Range range, const Record& record);

  /// Drops the part of each entry that lies in `range`, if its tick is at most `done`.
  void erase(Range range, Tick done);

  /// Calls `visit(range, record)` for each entry that shares a byte with the footprint. It leaps
  /// over the entries in the footprint's gaps, and over the gaps between entries.
  template <typename Visit>
  void for_each_in(const Footprint& footprint, const Visit& visit) const {
    Address next = footprint.run().begin;
    while (next != kNowhere) {
      const auto entry = by_end_.upper_bound(next);
      if (entry == by_end_.end()) {
        return;
      }
      next = footprint.first_from(std::max(next, entry->second.begin));
      if (next < entry->first) {
        visit(Range{.begin = entry->second.begin, .end = entry->first}, entry->second.record);
        next = footprint.first_from(entry->first);
      }
    }
  }

  bool any_in(Range range) const {
    const auto entry = by_end_.upper_bound(range.begin);
    return entry != by_end_.end() && entry->second.begin < range.end;
  }

  std::size_t size() const { return by_end_.size(); }

 private:
  struct Entry {
    Address begin;
    Record record;
  };
  using Entries = std::map<Address, Entry>;

  /// Does what `erase` does from `entry` on, and returns the first entry that ends after `range`.
  Entries::iterator cut(Entries::iterator entry, Range range, Tick done);

  /// The slot of `recent_` for an entry that ends there.
  Entries::value_type*& recent(Address end);

  static constexpr unsigned kRecentBits = 12;

  Entries by_end_;
  /// A cache of entries by a hash of their end, since a walk down a large tree misses the
  /// processor's caches at each level. A small map has none.
  std::unique_ptr<std::array<Entries::value_type*, 1U << kRecentBits>> recent_;
};

}  // namespace foothill::check
