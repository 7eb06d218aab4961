#include "distributed/deadlock.h"

#include <atomic>
#include <thread>

#include "distributed/message.h"

namespace foothill::distributed {
namespace {

/// Shorter waits cost no messages, and a second thread has this long to make its first call.
constexpr std::chrono::seconds kPatience{2};

std::atomic<std::thread::id> first_caller;
std::atomic<bool> several_callers = false;
std::atomic<std::uint64_t> probes_made = 0;

struct Probe {
  /// Names the wait that it started from. Empty for a verdict.
  std::string origin;
  std::string trail;
};

void pass_on(Communicator& communicator, const std::vector<Posting>& postings, const Probe& probe) {
  const Group& group = communicator.group();
  for (const auto& [slot, plan] : postings) {
    for (const int peer : communicator.missing(slot)) {
      const std::string line =
          c10::str("  ", group.name_of(group.rank), " waits for ", group.name_of(peer), " in ",
                   plan->call().name, " of group ", group.name, ", called at ", plan->place, '\n');
      const std::string trail = probe.origin.empty() ? probe.trail : probe.trail + line;
      communicator.leave_note(slot, peer, Writer().text(probe.origin).text(trail).bytes());
    }
  }
}

}  // namespace

void DeadlockWatch::note_caller() {
  std::thread::id first;
  if (!first_caller.compare_exchange_strong(first, std::this_thread::get_id()) &&
      first != std::this_thread::get_id()) {
    several_callers = true;
  }
}

void DeadlockWatch::look(Communicator& communicator, const std::vector<Posting>& postings) {
  if (several_callers || first_caller != std::this_thread::get_id() ||
      Clock::now() - start_ < kPatience) {
    return;
  }
  if (own_probe_.empty()) {
    const Group& group = communicator.group();
    own_probe_ = c10::str(group.members[group.rank], '/', ++probes_made);
    pass_on(communicator, postings, {.origin = own_probe_, .trail = ""});
  }
  for (const std::shared_ptr<Communicator>& each : Communicator::all()) {
    for (const std::string& note : each->take_notes()) {
      Reader reader(note);
      Probe probe{.origin = reader.text(), .trail = reader.text()};
      if (probe.origin == own_probe_) {
        probe.origin.clear();
      }
      if (!passed_on_.insert(probe.origin).second) {
        continue;
      }
      pass_on(communicator, postings, probe);
      if (probe.origin.empty()) {
        communicator.give_up("foothill: ranks wait for each other in hccl calls that never meet\n" +
                             probe.trail);
      }
    }
  }
}

}  // namespace foothill::distributed
