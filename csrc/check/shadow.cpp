#include "check/shadow.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace foothill::check {

void Shadow::insert(const Footprint& footprint, Coverage coverage, const Record& record) {
  latest_ = record.tick;
  if (coverage == Coverage::kSome) {
    partial_[footprint.hull()] = record;
    return;
  }
  if (footprint.is_dense()) {
    dense_.assign(footprint.run(), record);
    return;
  }
  // Two overlapping pieces whose outer count is a power of two, so that slices of every height
  // need only a few lattices between them.
  Lattice lattice = footprint.lattice();
  Axis& outer = lattice.front();
  const auto count = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(outer.count));
  const std::int64_t second = (outer.count - count) * outer.stride;
  outer.count = count;
  IntervalMap& runs = group_for(std::move(lattice), footprint.hull()).runs;
  const Range run = footprint.run();
  runs.assign(run, record);
  if (second != 0) {
    runs.assign({.begin = run.begin + second, .end = run.end + second}, record);
  }
}

Shadow::Group& Shadow::group_for(Lattice lattice, Range hull) {
  const Address region = hull.begin / reach(lattice);
  auto& [key, group] = *strided_.try_emplace({region, std::move(lattice)}).first;
  if (!group.hull.contains(hull)) {
    if (!group.hull.empty()) {
      group_hulls_.erase(group.hull, key);
      hull = {.begin = std::min(hull.begin, group.hull.begin),
              .end = std::max(hull.end, group.hull.end)};
    }
    group.hull = hull;
    group_hulls_.insert(hull, key);
  }
  return group;
}

void Shadow::find(const Footprint& footprint, Coverage coverage, Tick done,
                  const Visit& visit) const {
  const Range hull = footprint.hull();
  const bool exact = coverage == Coverage::kAll;
  dense_.for_each_in(footprint, [&](Range range, const Record& record) {
    if (record.tick > done && (exact || range.contains(hull))) {
      visit(range, record);
    }
  });
  if (!exact) {
    return;
  }
  group_hulls_.for_each_in(hull, [&](Range /*group_hull*/, const GroupKey& key) {
    const Lattice& lattice = key.second;
    const IntervalMap& runs = strided_.at(key).runs;
    const std::int64_t beyond = reach(lattice);
    if (runs.any_in({.begin = hull.begin - beyond, .end = hull.end})) {
      runs.for_each_in(footprint.minus(lattice), [&](Range run, const Record& record) {
        if (record.tick > done) {
          visit({.begin = run.begin, .end = run.end + beyond}, record);
        }
      });
    }
  });
  if (footprint.is_dense()) {
    for (auto entry = partial_.lower_bound({.begin = hull.begin, .end = hull.begin});
         entry != partial_.end() && entry->first.begin < hull.end; ++entry) {
      if (entry->second.tick > done && hull.contains(entry->first)) {
        visit(entry->first, entry->second);
      }
    }
  }
}

void Shadow::erase(Range block, Tick done) {
  dense_.erase(block, done);
  for (const auto& [hull, key] : group_hulls_.overlapping(block)) {
    IntervalMap& runs = strided_.at(key).runs;
    runs.erase(block, done);
    if (runs.size() == 0) {
      strided_.erase(key);
      group_hulls_.erase(hull, key);
    }
  }
  auto entry = partial_.lower_bound({.begin = block.begin, .end = block.begin});
  while (entry != partial_.end() && entry->first.begin < block.end) {
    entry = entry->second.tick <= done ? partial_.erase(entry) : std::next(entry);
  }
}

std::size_t Shadow::size() const {
  std::size_t total = dense_.size() + partial_.size();
  for (const auto& [key, group] : strided_) {
    total += group.runs.size();
  }
  return total;
}

}  // namespace foothill::check
