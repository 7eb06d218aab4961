#pragma once

#include <c10/core/Stream.h>

#include <memory>
#include <vector>

/// The tasks that are still running after `submit` has returned.
///
/// Note [Work in flight]
/// Nearly every task runs at once, but a collective depends on other processes. The checker orders
/// it like any task. Whatever comes after it in that order, be it a task, another stream or the
/// host, really waits for it first. So the bytes are always as current as the clocks say.
///
/// A card's host does not wait when one stream waits for another. Here it does for a while, since
/// work that runs at once fails on its own line and uses memory alike in every run. If the job
/// takes long, the host may be what its peers wait for. Then the stream blocks, and the host runs
/// on: see Note [A blocked stream].
namespace foothill::runtime::in_flight {

/// It must come to its end without the runtime's lock and without the GIL.
class Job {
 public:
  Job() = default;
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  virtual ~Job() = default;

  virtual bool is_done() const = 0;
  /// Whether it is done, and has no failure that is yet to be raised.
  virtual bool is_settled() const = 0;
  /// For the program. Ctrl-C ends it with an exception, but the job's failure does not.
  virtual void wait() = 0;
  /// The same, but it returns false once the thread should run on.
  virtual bool wait_a_while() = 0;
  /// For Foothill itself, which may hold the lock. Nothing interrupts it.
  virtual void wait_quietly() const = 0;
  /// Throws if the job has failed.
  virtual void raise_failure() = 0;
};

struct Entry;

/// A job, and those before it on its stream. Null stands for none.
using Mark = std::shared_ptr<const Entry>;

void add(c10::Stream stream, std::shared_ptr<Job> job);
/// Cheap when nothing is in flight.
Mark end_of(c10::Stream stream);

bool is_done(const Mark& mark);
std::vector<std::shared_ptr<Job>> unfinished(const Mark& mark);
void wait(const Mark& mark);
/// False if a job is still going on, and the thread should run on.
bool wait_a_while(const Mark& mark);
void wait_quietly(const Mark& mark);
/// Throws the oldest failure that has not been raised yet, or else that of the mark's own job.
void raise_failure(const Mark& mark);

}  // namespace foothill::runtime::in_flight
