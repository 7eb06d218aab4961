#pragma once

#include <bit>
#include <compare>
#include <cstdint>
#include <limits>
#include <set>
#include <utility>
#include <vector>

#include "check/footprint.h"

namespace foothill::check {

/// A set of keys, each with a range of addresses, that can be searched by overlap.
///
/// The ranges may overlap each other. They are sorted by the power of two that bounds their length
/// and then by their start, so a search reads one short window for each power that is in use.
template <typename Key>
class RangeIndex {
 public:
  void insert(Range range, Key key) { entries_.insert({order_of(range), range, std::move(key)}); }
  void erase(Range range, Key key) { entries_.erase({order_of(range), range, std::move(key)}); }

  /// Calls `visit(range, key)` for each entry that overlaps `wanted`. It must not change the index.
  template <typename Visit>
  void for_each_in(Range wanted, const Visit& visit) const {
    for (auto entry = entries_.begin(); entry != entries_.end();) {
      const unsigned order = entry->order;
      for (entry =
               first_from(order, wanted.begin - static_cast<Address>(std::uint64_t{1} << order));
           entry != entries_.end() && entry->order == order && entry->range.begin < wanted.end;
           ++entry) {
        if (entry->range.overlaps(wanted)) {
          visit(entry->range, entry->key);
        }
      }
      entry = first_from(order + 1, std::numeric_limits<Address>::min());
    }
  }

  /// A copy of the entries that overlap `wanted`, for a caller that goes on to change the index.
  std::vector<std::pair<Range, Key>> overlapping(Range wanted) const {
    std::vector<std::pair<Range, Key>> found;
    for_each_in(wanted, [&](Range range, const Key& key) { found.emplace_back(range, key); });
    return found;
  }

 private:
  struct Entry {
    /// The range is shorter than two to this power.
    unsigned order;
    Range range;
    Key key;
    auto operator<=>(const Entry&) const = default;
  };

  static unsigned order_of(Range range) {
    return std::bit_width(static_cast<std::uint64_t>(range.end - range.begin));
  }

  auto first_from(unsigned order, Address begin) const {
    return entries_.lower_bound({order, {.begin = begin, .end = begin}, Key()});
  }

  std::set<Entry> entries_;
};

}  // namespace foothill::check
