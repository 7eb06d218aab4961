#include "rules/check_depth.h"

#include <ATen/SequenceNumber.h>

#include <algorithm>
#include <deque>
#include <ranges>
#include <utility>

#include "runtime/base/immortal.h"
#include "runtime/base/lock.h"
#include "torch_adapter/autograd.h"

namespace foothill::rules {
namespace {

thread_local CheckDepth current_depth = CheckDepth::kOutermost;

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

CheckDepth check_depth() noexcept {
  return current_depth;
}

CheckDepth set_check_depth(CheckDepth next) noexcept {
  return std::exchange(current_depth, next);
}

CheckDepthScope::CheckDepthScope(CheckDepth least)
    : previous_(set_check_depth(std::max(least, current_depth))),
      first_node_(at::sequence_number::peek()) {}

CheckDepthScope::~CheckDepthScope() {
  const std::uint64_t end = at::sequence_number::peek();
  if (set_check_depth(previous_) == CheckDepth::kExempt && previous_ != CheckDepth::kExempt &&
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

}  // namespace foothill::rules
