#include "runtime/dry/ledger.h"

#include <c10/util/flat_hash_map.h>

#include <algorithm>
#include <limits>
#include <numeric>
#include <optional>

#include "runtime/base/immortal.h"
#include "runtime/base/lock.h"

namespace foothill::runtime::dry::ledger {
namespace {

constexpr std::size_t kMostPoints = 1024;
/// For a program that has no optimizer, whose steps would call `settle`.
constexpr std::size_t kLongestLog = std::size_t{1} << 20;
constexpr std::uint64_t kNever = std::numeric_limits<std::uint64_t>::max();

struct Allocation {
  const void* block;
  std::size_t size;
  check::Site site;
  /// The numbers of the card's changes that began and ended it.
  std::uint64_t born;
  std::uint64_t died = kNever;
  Role role = Role::kOther;
  bool is_result = false;
};

struct Change {
  std::size_t allocation;
  std::size_t reserved;
};

std::size_t allocated_at(const Point& point) {
  return std::reduce(point.bytes.begin(), point.bytes.end());
}

void keep_higher(Point& kept, const Point& other) {
  const std::size_t reserved = std::max(kept.reserved, other.reserved);
  if (allocated_at(other) >= allocated_at(kept)) {
    kept = other;
  }
  kept.reserved = reserved;
}

class CardLedger {
 public:
  void add(const void* block, std::size_t size, check::Site site, std::size_t reserved) {
    if (changes_.size() >= kLongestLog) {
      settle();
    }
    live_[block] = allocations_.size();
    allocations_.push_back({.block = block, .size = size, .site = site, .born = next_change()});
    changes_.push_back({.allocation = allocations_.size() - 1, .reserved = reserved});
  }

  void remove(const void* block, std::size_t reserved) {
    if (const auto found = live_.find(block); found != live_.end()) {
      allocations_[found->second].died = next_change();
      changes_.push_back({.allocation = found->second, .reserved = reserved});
      live_.erase(found);
    }
  }

  Allocation* find(const void* block) {
    const auto found = live_.find(block);
    return found == live_.end() ? nullptr : &allocations_[found->second];
  }

  /// Adds the log to the summary, and forgets the blocks that have been freed.
  void settle() {
    if (const std::optional<std::uint64_t> peak = replay_changes()) {
      list_holders_at(*peak);
    }
    settled_ = next_change();
    changes_.clear();
    std::erase_if(allocations_, [](const Allocation& each) { return each.died != kNever; });
    for (std::size_t index = 0; index < allocations_.size(); ++index) {
      live_[allocations_[index].block] = index;
    }
  }

  Summary summary;

 private:
  std::uint64_t next_change() const { return settled_ + changes_.size(); }

  /// Returns the change that set a new peak, if one did.
  std::optional<std::uint64_t> replay_changes() {
    Point now;
    const auto bytes_of = [&](const Allocation& allocation) -> std::size_t& {
      return now.bytes.at(static_cast<std::size_t>(allocation.role));
    };
    for (const Allocation& allocation : allocations_) {
      bytes_of(allocation) += allocation.born < settled_ ? allocation.size : 0;
    }
    std::optional<std::uint64_t> peak;
    std::uint64_t number = settled_;
    for (const auto& [index, reserved] : changes_) {
      const Allocation& allocation = allocations_[index];
      std::size_t& bytes = bytes_of(allocation);
      bytes = allocation.born == number ? bytes + allocation.size : bytes - allocation.size;
      now.reserved = reserved;
      summary.peak_reserved = std::max(summary.peak_reserved, reserved);
      if (allocated_at(now) >= summary.peak_allocated) {
        summary.peak_allocated = allocated_at(now);
        peak = number;
      }
      plot(number++, now);
    }
    return peak;
  }

  void plot(std::uint64_t number, const Point& point) {
    std::vector<Point>& timeline = summary.timeline;
    if (number / changes_per_point_ == kMostPoints) {
      for (std::size_t index = 0; index < kMostPoints / 2; ++index) {
        timeline[index] = timeline[2 * index];
        keep_higher(timeline[index], timeline[(2 * index) + 1]);
      }
      timeline.resize(kMostPoints / 2);
      changes_per_point_ *= 2;
    }
    timeline.resize((number / changes_per_point_) + 1);
    keep_higher(timeline.back(), point);
  }

  void list_holders_at(std::uint64_t change) {
    summary.holders.clear();
    for (const Allocation& allocation : allocations_) {
      if (allocation.born <= change && change < allocation.died) {
        Holding& holding = summary.holders[{allocation.role, allocation.site}];
        holding.bytes += allocation.size;
        ++holding.blocks;
      }
    }
  }

  /// Those that are live, or have been freed since the last `settle`.
  std::vector<Allocation> allocations_;
  ska::flat_hash_map<const void*, std::size_t> live_;
  std::vector<Change> changes_;
  /// How many changes came before those.
  std::uint64_t settled_ = 0;
  std::uint64_t changes_per_point_ = 1;
};

std::map<int, CardLedger>& card_ledgers() {
  static auto& instance = immortal<std::map<int, CardLedger>>();
  return instance;
}

template <typename Function>
void with_allocation(const void* block, const Function& function) {
  const Lock lock;
  for (auto& [device, card] : card_ledgers()) {
    if (Allocation* allocation = card.find(block)) {
      function(*allocation);
    }
  }
}

}  // namespace

void allocated(int device, const void* block, std::size_t size, check::Site site,
               std::size_t reserved) {
  card_ledgers()[device].add(block, size, site, reserved);
}

void freed(const void* block, std::size_t reserved) {
  for (auto& [device, card] : card_ledgers()) {
    card.remove(block, reserved);
  }
}

void did_not_fit(int device, std::size_t size) {
  Summary& summary = card_ledgers()[device].summary;
  if (summary.shortfalls++ == 0) {
    summary.first_shortfall = size;
  }
}

void assign(const void* block, Role role) {
  with_allocation(block, [role](Allocation& allocation) { allocation.role = role; });
}

void note_result(const void* block) {
  with_allocation(block, [](Allocation& allocation) { allocation.is_result = true; });
}

void note_leaf(const void* block) {
  with_allocation(block, [](Allocation& allocation) {
    if (!allocation.is_result && allocation.role == Role::kOther) {
      allocation.role = Role::kParameter;
    }
  });
}

std::map<int, Summary> settle() {
  const Lock lock;
  std::map<int, Summary> summaries;
  for (auto& [device, card] : card_ledgers()) {
    card.settle();
    summaries.emplace(device, card.summary);
  }
  return summaries;
}

}  // namespace foothill::runtime::dry::ledger
