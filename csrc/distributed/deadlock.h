#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "distributed/communicator.h"

namespace foothill::distributed {

/// A call that has been given to a communicator.
struct PostedCall {
  Slot slot;
  std::shared_ptr<const Schedule> schedule;
};

/// Finds ranks that wait for each other in calls that never meet, such as two sends, or collectives
/// of two groups in opposite orders. One detector belongs to one wait of the program.
///
/// Note [Probes]
/// This is the edge chasing of Chandy, Misra and Haas. A rank that has waited for a while sends a
/// probe to each rank that it waits for. If that rank has not made the missing call and is waiting
/// too, it adds its line and passes the probe on. A probe that returns to its sender proves a
/// cycle, and goes round once more to tell every rank in it. A rank whose thread could run on,
/// since only a stream waits, passes no probe on. It takes one as the sign to do so.
class DeadlockDetector {
 public:
  /// Records that this thread makes calls. Detection stops once a second thread does, since that
  /// one could still make the missing call.
  static void note_caller();

  /// Call it periodically while the wait lasts.
  void poll(Communicator& communicator, const std::vector<PostedCall>& posted_calls);
  /// The same for the wait of a stream. True if a rank waits for a call that this one has not made.
  bool is_awaited(Communicator& communicator, const std::vector<PostedCall>& posted_calls);

 private:
  /// Sends this wait's own probe, once it is due. False until then.
  bool start_probing(Communicator& communicator, const std::vector<PostedCall>& posted_calls);

  using Clock = std::chrono::steady_clock;

  Clock::time_point start_ = Clock::now();
  /// Empty until this wait has sent its own probe.
  std::string own_probe_;
  std::set<std::string> passed_on_;
};

}  // namespace foothill::distributed
