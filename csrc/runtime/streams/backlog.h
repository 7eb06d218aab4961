#pragma once

#include <c10/core/Stream.h>

#include <chrono>
#include <functional>
#include <memory>
#include <optional>

#include "check/clock.h"
#include "runtime/base/interpreter.h"
#include "runtime/streams/in_flight.h"

/// The work that is queued on blocked streams.
///
/// Note [A blocked stream]
/// A task runs at once, unless its stream waits for an external event that has not been recorded,
/// for a collective whose peers are late, or for another stream that does. Then it queues, with its
/// results allocated. The call that ends the wait runs the queue, checks it for races and raises
/// its errors, so no stream needs a thread. A collective ends without such a call, and the peers
/// may need what is queued behind it. So one helper thread runs that, for as long as there is any,
/// and the host's next wait raises its errors.
///
/// Queued work knows memory by address only. While there is any, free blocks may hold its values,
/// and the allocator neither lends, discards nor releases them.
///
/// Only `any`, `is_blocked` and `can_move_without` may be called under the lock.
namespace foothill::runtime::backlog {

/// A flag that one stream sets and others wait for. The lock guards it.
struct Signal {
  /// The work that came before it on the stream that set it.
  struct Point {
    check::Clock clock;
    in_flight::Mark jobs;
  };

  /// Empty while it is not set.
  std::optional<Point> point;
  /// For an external event, which a wait clears again: the line that created it.
  std::optional<Site> external;
};

using SignalPtr = std::shared_ptr<Signal>;

/// Whether any stream has queued work, or such work has an error to raise. Cheap.
bool any() noexcept;
/// Whether new work for the stream has to queue. False inside the stream's own queued work.
bool is_blocked(c10::Stream stream);

/// Runs `work` after all that the stream has queued, which may be now.
void add(c10::Stream stream, std::function<void()> work);
/// Blocks the stream until the signal is set.
void add_wait(c10::Stream stream, SignalPtr signal);
/// Blocks the stream until the point's jobs have ended.
void add_wait_for_jobs(c10::Stream stream, Signal::Point point);
/// Sets the signal when the stream gets to it.
void add_signal(c10::Stream stream, SignalPtr signal);
/// The same as `add_signal`, but safe under the lock. Returns null if the stream is not blocked.
SignalPtr signal_at_end_of(c10::Stream stream);

// These make the host wait. They throw if no other thread records the missing event in time.
void wait_for(c10::Stream stream);
void wait_for(const Signal& signal);

/// Makes the host wait until no stream is blocked by a job, unless its last wait was cut short.
void wait_for_jobs();

/// Whether queued work could run while `job` is going on, and with no call from the program.
bool can_move_without(const in_flight::Job& job);
/// Whether the calling thread is the helper.
bool is_helper() noexcept;

/// How long the host waits for another thread to record an event.
void set_timeout(std::chrono::milliseconds timeout);

/// Throws if queued work has failed unseen, or a stream is still blocked. For the end of the
/// process.
void check_at_exit();

}  // namespace foothill::runtime::backlog
