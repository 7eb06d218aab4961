#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "check/record.h"

/// What holds a card's memory in a dry run, over time and at the peak.
///
/// A block's role shows only later: a gradient is known as one when the optimizer steps. So
/// allocations are logged, and are summed up with their latest roles when `settle` is called.
namespace foothill::runtime::dry::ledger {

enum class Role : std::uint8_t { kParameter, kGradient, kOptimizerState, kOther };
inline constexpr std::size_t kRoles = 4;

/// The moment of most allocated memory among some consecutive allocations and releases.
struct Point {
  std::array<std::size_t, kRoles> bytes{};
  std::size_t reserved = 0;
};

struct Holding {
  std::size_t bytes = 0;
  std::size_t blocks = 0;
};

struct Summary {
  std::size_t peak_allocated = 0;
  std::size_t peak_reserved = 0;
  /// At the peak of allocated memory, by role and by the line that allocated.
  std::map<std::pair<Role, check::Site>, Holding> holders;
  /// Each point stands for the same number of allocations and releases.
  std::vector<Point> timeline;
  /// How many allocations did not fit, and the size of the first.
  std::size_t shortfalls = 0;
  std::size_t first_shortfall = 0;
};

// The caller of these three holds the lock. `reserved` is the card's total afterwards.
void allocated(int device, const void* block, std::size_t size, check::Site site,
               std::size_t reserved);
void freed(const void* block, std::size_t reserved);
void did_not_fit(int device, std::size_t size);

/// These do nothing for an address that is not an allocated block's.
void assign(const void* block, Role role);
/// An op has made the block, so it is no parameter even if autograd later takes it for a leaf, as
/// it does the input of a recomputation.
void note_result(const void* block);
/// An op has read the block as a leaf that requires a gradient.
void note_leaf(const void* block);

/// By card.
std::map<int, Summary> settle();

}  // namespace foothill::runtime::dry::ledger
