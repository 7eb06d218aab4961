#pragma once

#include <algorithm>
#include <bit>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

namespace foothill::check {

/// Signed, since footprints are subtracted from one another.
using Address = std::int64_t;
inline constexpr Address kNowhere = std::numeric_limits<Address>::max();

/// The bytes from `begin` up to, and without, `end`.
struct Range {
  Address begin = 0;
  Address end = 0;

  static Range of(const void* data, std::size_t bytes) {
    const auto begin = std::bit_cast<Address>(data);
    return {.begin = begin, .end = begin + static_cast<Address>(bytes)};
  }

  /// For a range of host memory.
  std::span<std::byte> memory() const {
    return {std::bit_cast<std::byte*>(begin), std::bit_cast<std::byte*>(end)};
  }

  Range intersection(Range other) const {
    return {.begin = std::max(begin, other.begin), .end = std::min(end, other.end)};
  }

  bool empty() const { return end <= begin; }
  bool overlaps(Range other) const { return begin < other.end && other.begin < end; }
  bool contains(Range other) const { return begin <= other.begin && other.end <= end; }
  auto operator<=>(const Range&) const = default;
};

struct Axis {
  std::int64_t stride;
  std::int64_t count;
  auto operator<=>(const Axis&) const = default;
};

/// The offsets `i * stride + j * stride + ...`, by descending stride. No axes is the offset 0.
using Lattice = std::vector<Axis>;

/// The largest offset of a lattice.
std::int64_t reach(std::span<const Axis> lattice);

/// A set of bytes: one run of them, repeated at each offset of a lattice.
class Footprint {
 public:
  /// Takes the axes in any order, and merges those that leave no gap.
  explicit Footprint(Range run, Lattice axes = {});

  /// The bytes of a strided tensor that has elements. Strides are in elements.
  static Footprint of_tensor(Address data, std::int64_t itemsize,
                             std::span<const std::int64_t> sizes,
                             std::span<const std::int64_t> strides);

  Range run() const { return run_; }
  const Lattice& lattice() const { return lattice_; }
  bool is_dense() const { return lattice_.empty(); }
  /// From the first byte to the last.
  Range hull() const { return {.begin = run_.begin, .end = run_.end + reach(lattice_)}; }

  Footprint shifted(std::int64_t bytes) const;
  /// The addresses from which `lattice` reaches into this footprint.
  Footprint minus(const Lattice& lattice) const;
  /// The first byte at or after `address`, or kNowhere.
  Address first_from(Address address) const;

 private:
  Range run_;
  Lattice lattice_;
};

}  // namespace foothill::check
