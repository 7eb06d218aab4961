#include "ops/limits/standing.h"

#include <ATen/SequenceNumber.h>
#include <torch/csrc/autograd/node.h>

#include <algorithm>
#include <deque>
#include <ranges>
#include <utility>

#include "runtime/base/immortal.h"
#include "runtime/base/lock.h"

namespace foothill::ops {
namespace {

thread_local Standing current_standing = Standing::kOutermost;

/// The numbers of the autograd nodes that exempt ops made. Each thread counts by itself; mixing up
/// their numbers, or forgetting the oldest, can only exempt too much.
class ExemptNodes {
 public:
  void add(std::uint64_t first, std::uint64_t end) {
    ranges_.emplace_back(first, end);
    if (ranges_.size() > kMostRanges) {
      forgotten_below_ = ranges_.front().second;
      ranges_.pop_front();
    }
  }

  bool contains(std::uint64_t node) const {
    return node < forgotten_below_ ||
           std::ranges::any_of(
               ranges_ | std::views::reverse,
               [node](const auto& range) { return range.first <= node && node < range.second; });
  }

 private:
  static constexpr std::size_t kMostRanges = 8192;

  std::deque<std::pair<std::uint64_t, std::uint64_t>> ranges_;
  std::uint64_t forgotten_below_ = 0;
};

ExemptNodes& exempt_nodes() {
  static auto& instance = runtime::immortal<ExemptNodes>();
  return instance;
}

}  // namespace

Standing standing() noexcept {
  return current_standing;
}

Standing set_standing(Standing next) noexcept {
  return std::exchange(current_standing, next);
}

StandingScope::StandingScope(Standing least)
    : previous_(set_standing(std::max(least, current_standing))),
      first_node_(at::sequence_number::peek()) {}

StandingScope::~StandingScope() {
  const std::uint64_t end = at::sequence_number::peek();
  if (set_standing(previous_) == Standing::kExempt && previous_ != Standing::kExempt &&
      end != first_node_) {
    const runtime::Lock lock;
    exempt_nodes().add(first_node_, end);
  }
}

bool in_backward() {
  return torch::autograd::get_current_node() != nullptr;
}

bool in_exempt_backward() {
  const auto node = torch::autograd::get_current_node();
  if (!node) {
    return false;
  }
  // Its formula widens to float64 through a cast that a card turns into float32.
  if (node->name() == "RenormBackward0") {
    return true;
  }
  const runtime::Lock lock;
  return exempt_nodes().contains(node->sequence_nr());
}

}  // namespace foothill::ops
