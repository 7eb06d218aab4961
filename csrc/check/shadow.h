#pragma once

#include <functional>
#include <map>
#include <utility>

#include "check/footprint.h"
#include "check/interval_map.h"
#include "check/range_index.h"
#include "check/record.h"

namespace foothill::check {

/// How much of its footprint an access touches.
enum class Coverage : std::uint8_t {
  kAll,
  /// At least one byte, but nobody knows which. It only ever conflicts with an access to all.
  kSome,
};

/// One stream's reads, or its writes. A later access hides an earlier one to the same bytes, which
/// is safe: whoever is ordered after the later one is ordered after both.
///
/// Note [Footprints by lattice]
/// Nearby footprints with the same lattice form a group, with an interval map that holds only their
/// runs. The columns of a matrix, whose hulls all overlap, are then neighbours in one map, and
/// finding those that an access touches is a search instead of a scan. The groups are indexed by
/// their hulls.
class Shadow {
 public:
  /// Gets the hull of an earlier access, and its record.
  using Visit = std::function<void(Range, const Record&)>;

  void insert(const Footprint& footprint, Coverage coverage, const Record& record);

  /// Visits the accesses later than `done` that certainly share a byte with the given one.
  void find(const Footprint& footprint, Coverage coverage, Tick done, const Visit& visit) const;

  /// Forgets the accesses to `block` up to `done`.
  void erase(Range block, Tick done);

  Tick latest() const { return latest_; }
  std::size_t size() const;

 private:
  /// A region of the address space about as large as the lattice, by its number, and the lattice.
  using GroupKey = std::pair<Address, Lattice>;
  struct Group {
    /// Encloses all the footprints that the group has held.
    Range hull;
    IntervalMap runs;
  };

  /// The group for a footprint, grown to enclose `hull`.
  Group& group_for(Lattice lattice, Range hull);

  IntervalMap dense_;
  std::map<GroupKey, Group> strided_;
  RangeIndex<GroupKey> group_hulls_;
  std::map<Range, Record> partial_;
  Tick latest_ = 0;
};

}  // namespace foothill::check
