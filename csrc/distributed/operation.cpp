#include "distributed/operation.h"

#include <algorithm>
#include <iterator>
#include <set>

#include "runtime/base/context.h"
#include "runtime/base/immortal.h"
#include "runtime/base/interpreter.h"
#include "runtime/base/lock.h"

namespace foothill::distributed {
namespace {

/// Oldest first. The caller holds the runtime's lock.
std::vector<std::shared_ptr<Operation>>& open_operations() {
  static auto& operations = runtime::immortal<std::vector<std::shared_ptr<Operation>>>();
  std::erase_if(operations, [](const auto& operation) { return operation->is_settled(); });
  return operations;
}

}  // namespace

std::shared_ptr<Operation> Operation::start(const std::shared_ptr<Communicator>& communicator,
                                            const Agenda& agenda, c10::Stream stream) {
  DeadlockWatch::note_caller();
  auto operation = std::make_shared<Operation>(communicator, agenda);
  const runtime::Lock lock;
  std::vector<std::shared_ptr<const Completion>> after;
  for (const std::shared_ptr<Operation>& earlier : open_operations()) {
    if (operation->must_follow(*earlier)) {
      after.push_back(earlier->completion_);
    }
  }
  for (const std::shared_ptr<const Plan>& plan : agenda.plans) {
    const Slot slot =
        communicator->post({.plan = plan, .after = after, .completion = operation->completion_});
    operation->postings_.push_back({.slot = slot, .plan = plan});
  }
  open_operations().push_back(operation);
  runtime::in_flight::add(stream, operation);
  return operation;
}

void Operation::wind_up(Communicator& communicator, Timeout patience) {
  std::vector<std::shared_ptr<Operation>> own;
  {
    const runtime::Lock lock;
    std::ranges::copy_if(open_operations(), std::back_inserter(own),
                         [&](const auto& operation) { return operation->owner_ == &communicator; });
  }
  if (std::ranges::none_of(own, [](const auto& each) { return each->abandoned_.load(); })) {
    for (const std::shared_ptr<Operation>& operation : own) {
      if (!operation->wait_for(patience)) {
        break;
      }
    }
  }
  communicator.close();
  std::erase_if(
      own, [](const auto& each) { return each->is_settled() || each->raised_.exchange(true); });
  if (!own.empty()) {
    TORCH_WARN("foothill: ", own.front()->title(),
               own.size() == 1 ? "" : c10::str(", and ", own.size() - 1, " later calls,"),
               " failed, and nobody has waited for it:\n", own.front()->failure().value_or(""));
  }
}

Operation::Operation(const std::shared_ptr<Communicator>& communicator, const Agenda& agenda)
    : communicator_(communicator),
      owner_(communicator.get()),
      accesses_(agenda.accesses),
      only_collectives_(std::ranges::all_of(
          agenda.plans, [](const auto& plan) { return plan->channel.role == Role::kCollective; })),
      completion_(std::make_shared<Completion>(agenda.plans.size())) {}

void Operation::raise_failure() {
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
    for (const Posting& posting : postings_) {
      std::ranges::copy(communicator->missing(posting.slot), std::inserter(ranks, ranks.end()));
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

bool Operation::wait_for(Timeout timeout) {
  if (is_done()) {
    return true;
  }
  runtime::initialize();  // Throws in a forked child, where the wait would never end.
  abandoned_ = true;      // Unless the wait gets to its end.
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  DeadlockWatch watch;
  runtime::interpreter().block([&] {
    while (!completion_->wait_for(std::min(kGlance, timeout)) &&
           std::chrono::steady_clock::now() < deadline) {
      runtime::interpreter().check_signals();
      // A wait that will end by itself is no deadlock.
      if (const auto communicator = timeout == kForever ? communicator_.lock() : nullptr) {
        watch.look(*communicator, postings_);
      }
    }
  });
  abandoned_ = !is_done();
  return !abandoned_;
}

bool Operation::must_follow(const Operation& earlier) const {
  if (owner_ == earlier.owner_ && only_collectives_ && earlier.only_collectives_) {
    return false;  // They share a lane.
  }
  return std::ranges::any_of(accesses_, [&](const check::Access& own) {
    return std::ranges::any_of(earlier.accesses_, [&](const check::Access& other) {
      return (own.write || other.write) && own.bytes.hull().overlaps(other.bytes.hull());
    });
  });
}

std::string Operation::title() const {
  const Plan& first = *postings_.front().plan;
  return c10::str(first.call().name, " at ", first.place);
}

}  // namespace foothill::distributed
