#pragma once

#include <c10/core/Stream.h>

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "distributed/deadlock.h"
#include "runtime/streams/in_flight.h"
#include "runtime/streams/task.h"

namespace foothill::distributed {

/// What an operation does: the schedules of one call or one batch, and the device memory that they
/// touch.
struct Workload {
  std::vector<std::shared_ptr<const Schedule>> schedules;
  runtime::Accesses accesses;
};

/// A call or a batch that has been started. The runtime and the program wait for it.
class Operation final : public runtime::in_flight::Job {
 public:
  /// It begins once every earlier operation that touches the same bytes is over.
  static std::shared_ptr<Operation> start(const std::shared_ptr<Communicator>& communicator,
                                          const Workload& workload, c10::Stream stream);

  /// Waits for a communicator's operations, closes it, and warns of failures that nobody has seen.
  /// It does not wait if one of the program's own waits has timed out or been interrupted.
  static void drain_and_close(Communicator& communicator, Timeout timeout);

  Operation(const std::shared_ptr<Communicator>& communicator, const Workload& workload);

  bool is_done() const override { return completion_->is_done(); }
  bool is_settled() const override {
    return is_done() && !completion_->has_notices() && (raised_ || !failure());
  }
  void wait() override { wait_for(kForever); }
  bool wait_a_while() override;
  void wait_quietly() const override { completion_->wait_for(kForever); }
  /// Also reports what the card would have objected to.
  void raise_failure() override;

  /// Throws if the operation is still going on by then, and lets it go on.
  void wait_at_most(Timeout timeout);
  std::optional<std::string> failure() const { return completion_->failure(); }
  int source() const { return completion_->source; }

 private:
  class Registry;

  bool wait_for(Timeout timeout);
  /// Waits for the end, or until `gives_up` returns true. It is asked now and then.
  bool wait_unless(Timeout timeout, c10::function_ref<bool(Communicator&)> gives_up);
  /// If so, the two run in the order of their start without any wait.
  bool shares_thread_with(const Operation& other) const;
  /// "all_reduce at train.py:12"
  std::string title() const;

  std::weak_ptr<Communicator> communicator_;
  /// Identifies the communicator, which may have been destroyed. Never dereferenced.
  const Communicator* owner_;
  runtime::Accesses accesses_;
  std::vector<PostedCall> posted_calls_;
  bool only_collectives_;
  std::shared_ptr<Completion> completion_;
  std::atomic<bool> raised_ = false;
  std::atomic<bool> abandoned_ = false;
};

}  // namespace foothill::distributed
