#include "runtime/numerics/determinism.h"

#include <ATen/Context.h>
#include <ATen/SequenceNumber.h>
#include <ATen/record_function.h>

#include <atomic>
#include <deque>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "runtime/base/context.h"
#include "runtime/base/immortal.h"
#include "runtime/base/lock.h"
#include "torch_adapter/autograd.h"

namespace foothill::runtime {
namespace {

struct Scope {
  int level;
  /// The autograd node that was running when the scope began. It governs nothing run by another.
  const void* node;
};

/// Autograd numbers the nodes that each thread makes. This says at which numbers the scope changed.
class History {
 public:
  using Moment = std::pair<std::uint64_t, std::uint64_t>;

  void note(Moment moment, std::optional<int> level) {
    if (changes_.insert_or_assign(moment, level).second) {
      order_.push_back(moment);
    }
    if (order_.size() > kMostChanges) {
      changes_.erase(order_.front());
      order_.pop_front();
    }
  }

  std::optional<int> level_at(Moment moment) const {
    const auto after = changes_.upper_bound(moment);
    if (after == changes_.begin() || std::prev(after)->first.first != moment.first) {
      return std::nullopt;
    }
    return std::prev(after)->second;
  }

 private:
  // Nothing tells when a node has gone, so the oldest changes are forgotten.
  static constexpr std::size_t kMostChanges = 65536;

  std::map<Moment, std::optional<int>> changes_;
  std::deque<Moment> order_;
};

History& history() {
  static auto& instance = immortal<History>();
  return instance;
}

std::atomic<int> process_level = 0;
std::atomic<int> level_of_driver = 0;
std::atomic<bool> scopes_were_used = false;
thread_local std::vector<Scope> scopes;

void note_scope_change() {
  const Lock lock;
  history().note({at::RecordFunction::currentThreadId(), at::sequence_number::peek()},
                 scopes.empty() ? std::nullopt : std::optional(scopes.back().level));
}

std::optional<int> scoped_level() {
  const auto node = torch::autograd::get_current_node();
  if (!scopes.empty() && scopes.back().node == node.get()) {
    return scopes.back().level;
  }
  if (!node) {
    return std::nullopt;
  }
  const Lock lock;
  return history().level_at({node->thread_id(), node->sequence_nr()});
}

int reconciled_process_level() {
  const int stored = process_level;
  const int level = at::globalContext().deterministicAlgorithms() ? std::max(stored, 1) : 0;
  if (level != stored || level != level_of_driver) {
    set_deterministic_level(level);
  }
  return level;
}

void check_deterministic_level(int level) {
  TORCH_CHECK(level >= 0 && level <= kBatchInvariant,
              "the deterministic level must be 0, 1, 2 or 3, but got ", level);
}

}  // namespace

void set_deterministic_level(int level) {
  check_deterministic_level(level);
  // A driver that has not started hears of it when the level is next read.
  if (is_initialized()) {
    driver().set_deterministic_level(level);
    level_of_driver = level;
  }
  process_level = level;
}

int deterministic_level() {
  const std::optional<int> scoped = scopes_were_used ? scoped_level() : std::nullopt;
  return scoped ? *scoped : reconciled_process_level();
}

std::size_t enter_deterministic_scope(int level) {
  check_deterministic_level(level);
  scopes_were_used = true;
  scopes.push_back({.level = level, .node = torch::autograd::get_current_node().get()});
  note_scope_change();
  return scopes.size() - 1;
}

void leave_deterministic_scopes(std::size_t depth) {
  if (depth < scopes.size()) {
    scopes.resize(depth);
    note_scope_change();
  }
}

std::size_t deterministic_scope_depth() {
  return scopes.size();
}

}  // namespace foothill::runtime
