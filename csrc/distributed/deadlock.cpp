#include "distributed/deadlock.h"

#include <algorithm>
#include <atomic>
#include <thread>

#include "distributed/message.h"

namespace foothill::distributed {
namespace {

/// Shorter waits cost no messages, and a second thread has this long to make its first call.
constexpr std::chrono::seconds kDelayBeforeProbing{2};

std::atomic<std::thread::id> first_caller;
std::atomic<bool> several_callers = false;
std::atomic<std::uint64_t> probes_made = 0;

struct Probe {
  /// Names the wait that it started from. Empty once a cycle has been proved.
  std::string origin;
  std::string trail;
};

void pass_on(Communicator& communicator, const std::vector<PostedCall>& posted_calls,
             const Probe& probe) {
  const Group& group = communicator.group();
  for (const auto& [slot, schedule] : posted_calls) {
    for (const int peer : communicator.missing(slot)) {
      const std::string line =
          c10::str("  ", group.name_of(group.rank), " waits for ", group.name_of(peer), " in ",
                   schedule->fingerprint().name, " of group ", group.name, ", called at ",
                   schedule->place, schedule->callers, '\n');
      const std::string trail = probe.origin.empty() ? probe.trail : probe.trail + line;
      communicator.send_probe(slot, peer, Writer().text(probe.origin).text(trail).bytes());
    }
  }
}

}  // namespace

void DeadlockDetector::note_caller() {
  std::thread::id first;
  if (!first_caller.compare_exchange_strong(first, std::this_thread::get_id()) &&
      first != std::this_thread::get_id()) {
    several_callers = true;
  }
}

bool DeadlockDetector::start_probing(Communicator& communicator,
                                     const std::vector<PostedCall>& posted_calls) {
  if (several_callers || first_caller != std::this_thread::get_id() ||
      Clock::now() - start_ < kDelayBeforeProbing) {
    return false;
  }
  if (own_probe_.empty()) {
    const Group& group = communicator.group();
    own_probe_ = c10::str(group.members[group.rank], '/', ++probes_made);
    pass_on(communicator, posted_calls, {.origin = own_probe_, .trail = ""});
  }
  return true;
}

bool DeadlockDetector::is_awaited(Communicator& communicator,
                                  const std::vector<PostedCall>& posted_calls) {
  return start_probing(communicator, posted_calls) &&
         std::ranges::any_of(Communicator::all(), &Communicator::has_probes);
}

void DeadlockDetector::poll(Communicator& communicator,
                            const std::vector<PostedCall>& posted_calls) {
  if (!start_probing(communicator, posted_calls)) {
    return;
  }
  for (const std::shared_ptr<Communicator>& each : Communicator::all()) {
    for (const std::string& probe_text : each->take_probes()) {
      Reader reader(probe_text);
      Probe probe{.origin = reader.text(), .trail = reader.text()};
      if (probe.origin == own_probe_) {
        probe.origin.clear();
      }
      if (!passed_on_.insert(probe.origin).second) {
        continue;
      }
      pass_on(communicator, posted_calls, probe);
      if (probe.origin.empty()) {
        communicator.fail_everywhere(
            "foothill: ranks wait for each other in hccl calls that never meet\n" + probe.trail);
      }
    }
  }
}

}  // namespace foothill::distributed
