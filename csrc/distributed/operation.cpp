#include "distributed/operation.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>

#include "check/range_index.h"
#include "distributed/dry_payload.h"
#include "runtime/base/context.h"
#include "runtime/base/immortal.h"
#include "runtime/base/interpreter.h"
#include "runtime/base/lock.h"
#include "runtime/findings/hazards.h"
#include "runtime/findings/limits.h"
#include "runtime/streams/backlog.h"

namespace foothill::distributed {

/// The operations that are not settled, indexed by the bytes that they touch. The runtime's lock
/// guards it.
class Operation::Registry {
 public:
  static Registry& instance() {
    static auto& registry = runtime::immortal<Registry>();
    return registry;
  }

  /// Returns the ends of the earlier operations that the new one must wait for.
  std::vector<std::shared_ptr<const Completion>> add(const std::shared_ptr<Operation>& operation) {
    drop_settled();
    std::set<Serial> conflicting;
    for (const check::Access& access : operation->accesses_) {
      find_conflicts(access, writes_, conflicting);
      if (access.write) {
        find_conflicts(access, reads_, conflicting);
      }
    }
    open_.emplace(++added_, operation);
    for (const check::Access& access : operation->accesses_) {
      (access.write ? writes_ : reads_).insert(access.bytes.hull(), added_);
    }
    std::vector<std::shared_ptr<const Completion>> after;
    for (const Serial serial : conflicting) {
      if (const Operation& earlier = *open_.at(serial); !operation->shares_thread_with(earlier)) {
        after.push_back(earlier.completion_);
      }
    }
    return after;
  }

  /// Oldest first.
  std::vector<std::shared_ptr<Operation>> unsettled_of(const Communicator& communicator) const {
    std::vector<std::shared_ptr<Operation>> found;
    for (const auto& [serial, operation] : open_) {
      if (operation->owner_ == &communicator && !operation->is_settled()) {
        found.push_back(operation);
      }
    }
    return found;
  }

 private:
  using Serial = std::uint64_t;

  /// A write also takes the place of the accesses that it encloses, since it comes after them.
  static void find_conflicts(const check::Access& access, check::RangeIndex<Serial>& index,
                             std::set<Serial>& conflicting) {
    const check::Range hull = access.bytes.hull();
    for (const auto& [bytes, serial] : index.overlapping(hull)) {
      conflicting.insert(serial);
      if (access.write && hull.contains(bytes)) {
        index.erase(bytes, serial);
      }
    }
  }

  /// It looks past the oldest unsettled operation only each time that their number has doubled.
  void drop_settled() {
    const bool look_at_all = open_.size() >= 2 * left_by_last_scan_;
    for (auto entry = open_.begin(); entry != open_.end();) {
      if (entry->second->is_settled()) {
        for (const check::Access& access : entry->second->accesses_) {
          (access.write ? writes_ : reads_).erase(access.bytes.hull(), entry->first);
        }
        entry = open_.erase(entry);
      } else if (look_at_all) {
        ++entry;
      } else {
        break;
      }
    }
    left_by_last_scan_ = look_at_all ? open_.size() : std::min(left_by_last_scan_, open_.size());
  }

  std::map<Serial, std::shared_ptr<Operation>> open_;
  check::RangeIndex<Serial> reads_;
  check::RangeIndex<Serial> writes_;
  Serial added_ = 0;
  std::size_t left_by_last_scan_ = 0;
};

std::shared_ptr<Operation> Operation::start(const std::shared_ptr<Communicator>& communicator,
                                            const Workload& workload, c10::Stream stream) {
  if (!runtime::backlog::is_helper()) {
    DeadlockDetector::note_caller();
  }
  auto operation = std::make_shared<Operation>(communicator, workload);
  const runtime::Lock lock;
  const auto after = Registry::instance().add(operation);
  for (const std::shared_ptr<const Schedule>& schedule : workload.schedules) {
    const Slot slot = communicator->post(
        {.schedule = schedule, .after = after, .completion = operation->completion_});
    dry_payload::count(*schedule, communicator->group());
    operation->posted_calls_.push_back({.slot = slot, .schedule = schedule});
  }
  runtime::in_flight::add(stream, operation);
  return operation;
}

void Operation::drain_and_close(Communicator& communicator, Timeout timeout) {
  std::vector<std::shared_ptr<Operation>> own = [&] {
    const runtime::Lock lock;
    return Registry::instance().unsettled_of(communicator);
  }();
  if (std::ranges::none_of(own, [](const auto& each) { return each->abandoned_.load(); })) {
    for (const std::shared_ptr<Operation>& operation : own) {
      if (!operation->wait_for(timeout)) {
        break;
      }
    }
  }
  communicator.close();
  std::erase_if(own,
                [](const auto& each) { return !each->failure() || each->raised_.exchange(true); });
  if (!own.empty()) {
    TORCH_WARN("foothill: ", own.front()->title(),
               own.size() == 1 ? "" : c10::str(", and ", own.size() - 1, " later calls,"),
               " failed, and nobody has waited for it:\n", own.front()->failure().value_or(""));
  }
}

Operation::Operation(const std::shared_ptr<Communicator>& communicator, const Workload& workload)
    : communicator_(communicator),
      owner_(communicator.get()),
      accesses_(workload.accesses),
      only_collectives_(std::ranges::all_of(
          workload.schedules,
          [](const auto& schedule) { return schedule->channel.role == Role::kCollective; })),
      completion_(std::make_shared<Completion>(workload.schedules.size())) {}

void Operation::raise_failure() {
  for (const Notice& notice : completion_->take_notices()) {
    if (notice.is_refusal) {
      runtime::limits::refuse(notice.op, notice.text);
    } else {
      runtime::hazards::warn(notice.op, notice.text, notice.site);
    }
  }
  if (const std::optional<std::string> report = failure()) {
    raised_ = true;
    C10_THROW_ERROR(DistBackendError, *report);
  }
}

void Operation::wait_at_most(Timeout timeout) {
  if (wait_for(timeout)) {
    return;
  }
  std::string missing;
  if (const std::shared_ptr<Communicator> communicator = communicator_.lock()) {
    std::set<int> ranks;
    for (const PostedCall& posted : posted_calls_) {
      std::ranges::copy(communicator->missing(posted.slot), std::inserter(ranks, ranks.end()));
    }
    if (!ranks.empty()) {
      missing = ", without " + communicator->group().names(std::vector(ranks.begin(), ranks.end()));
    }
  }
  C10_THROW_ERROR(DistBackendError,
                  c10::str("foothill: the wait for ", title(), " timed out after ",
                           std::chrono::duration<double>(timeout).count(), " s", missing,
                           ". The call is still pending."));
}

bool Operation::wait_a_while() {
  // Long enough for ranks that share a few cores, yet a peer that waits in the store gets going.
  constexpr Timeout kLongestHold = std::chrono::seconds(10);
  DeadlockDetector detector;
  const bool done = wait_unless(kLongestHold, [&](Communicator& communicator) {
    return detector.is_awaited(communicator, posted_calls_);
  });
  abandoned_ = false;
  return done;
}

bool Operation::wait_for(Timeout timeout) {
  DeadlockDetector detector;
  return wait_unless(timeout, [&](Communicator& communicator) {
    // It is no deadlock if the wait will end by itself, or a blocked stream may yet make a call.
    if (timeout == kForever && !runtime::backlog::can_move_without(*this)) {
      detector.poll(communicator, posted_calls_);
    }
    return false;
  });
}

bool Operation::wait_unless(Timeout timeout, c10::function_ref<bool(Communicator&)> gives_up) {
  if (is_done()) {
    return true;
  }
  runtime::initialize();  // Throws in a forked child, where the wait would never end.
  abandoned_ = true;      // Stays set if Ctrl-C ends the wait.
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  runtime::interpreter().block([&] {
    while (!completion_->wait_for(std::min(kPollInterval, timeout)) &&
           std::chrono::steady_clock::now() < deadline) {
      runtime::interpreter().check_signals();
      if (const auto communicator = communicator_.lock(); communicator && gives_up(*communicator)) {
        break;
      }
    }
  });
  abandoned_ = !is_done();
  return !abandoned_;
}

bool Operation::shares_thread_with(const Operation& other) const {
  return owner_ == other.owner_ && only_collectives_ && other.only_collectives_;
}

std::string Operation::title() const {
  const Schedule& first = *posted_calls_.front().schedule;
  return c10::str(first.fingerprint().name, " at ", first.place);
}

}  // namespace foothill::distributed
