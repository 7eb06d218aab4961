#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "distributed/communicator.h"

namespace foothill::distributed {

/// A call that has been given to a communicator.
struct Posting {
  Slot slot;
  std::shared_ptr<const Plan> plan;
};

/// Finds ranks that wait for each other in calls that never meet, such as two sends, or collectives
/// of two groups in opposite orders. One watch belongs to one wait of the program.
///
/// Note [Probes]
/// This is the edge chasing of Chandy, Misra and Haas. A rank that has waited for a while leaves a
/// probe with each rank that it misses. If that rank has not made the missing call and is waiting
/// too, it adds its line and passes the probe on. A probe that comes home proves a circle, and goes
/// round once more as a verdict.
class DeadlockWatch {
 public:
  /// Tells the watches of a thread that makes calls. With two such threads in the process, a
  /// waiting one proves nothing.
  static void note_caller();

  /// Call it again and again while the wait lasts.
  void look(Communicator& communicator, const std::vector<Posting>& postings);

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point start_ = Clock::now();
  /// Empty until this wait has sent its own probe.
  std::string own_probe_;
  std::set<std::string> passed_on_;
};

}  // namespace foothill::distributed
