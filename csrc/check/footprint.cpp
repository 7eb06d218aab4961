#include "check/footprint.h"

#include <algorithm>
#include <utility>

namespace foothill::check {
namespace {

Address first_in(Address wanted, Range run, std::span<const Axis> lattice) {
  if (wanted <= run.begin) {
    return run.begin;
  }
  if (lattice.empty()) {
    return wanted < run.end ? wanted : kNowhere;
  }
  const Axis outer = lattice.front();
  const std::span<const Axis> inner = lattice.subspan(1);
  const Address past = wanted - (run.end + reach(inner));
  Address best = kNowhere;
  // At most two iterations, unless the copies of the inner pattern interleave.
  for (std::int64_t index = past < 0 ? 0 : (past / outer.stride) + 1; index < outer.count;
       ++index) {
    const std::int64_t offset = index * outer.stride;
    if (best == wanted || run.begin + offset >= best) {
      break;
    }
    best = std::min(
        best, first_in(wanted, {.begin = run.begin + offset, .end = run.end + offset}, inner));
  }
  return best;
}

}  // namespace

std::int64_t reach(std::span<const Axis> lattice) {
  std::int64_t total = 0;
  for (const Axis& axis : lattice) {
    total += (axis.count - 1) * axis.stride;
  }
  return total;
}

Footprint::Footprint(Range run, Lattice axes) : run_(run), lattice_(std::move(axes)) {
  std::ranges::sort(lattice_);
  std::size_t kept = 0;
  for (const Axis axis : lattice_) {
    Axis* const last = kept == 0 ? nullptr : &lattice_[kept - 1];
    if (axis.count == 1 || axis.stride <= run_.end - run_.begin) {
      run_.end += (axis.count - 1) * axis.stride;
    } else if (last != nullptr && axis.stride % last->stride == 0 &&
               axis.stride <= last->count * last->stride) {
      last->count += (axis.count - 1) * (axis.stride / last->stride);
    } else {
      lattice_[kept++] = axis;
    }
  }
  lattice_.resize(kept);
  std::ranges::reverse(lattice_);
}

Footprint Footprint::of_tensor(Address data, std::int64_t itemsize,
                               std::span<const std::int64_t> sizes,
                               std::span<const std::int64_t> strides) {
  Lattice axes(sizes.size());
  for (std::size_t dim = 0; dim < sizes.size(); ++dim) {
    axes[dim] = {.stride = strides[dim] * itemsize, .count = sizes[dim]};
  }
  return Footprint({.begin = data, .end = data + itemsize}, std::move(axes));
}

Footprint Footprint::shifted(std::int64_t bytes) const {
  Footprint moved = *this;
  moved.run_ = {.begin = run_.begin + bytes, .end = run_.end + bytes};
  return moved;
}

Footprint Footprint::minus(const Lattice& lattice) const {
  // A lattice mirrored is the same lattice, moved down by its reach.
  Lattice axes = lattice_;
  axes.insert(axes.end(), lattice.begin(), lattice.end());
  const std::int64_t down = reach(lattice);
  return Footprint({.begin = run_.begin - down, .end = run_.end - down}, std::move(axes));
}

Address Footprint::first_from(Address address) const {
  return first_in(address, run_, lattice_);
}

}  // namespace foothill::check
