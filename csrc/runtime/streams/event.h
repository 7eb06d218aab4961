#pragma once

#include <c10/core/Stream.h>

#include <memory>

#include "check/clock.h"
#include "driver/driver.h"
#include "runtime/streams/backlog.h"
#include "runtime/streams/in_flight.h"

namespace foothill::runtime {

class Capture;

/// A point in a stream's work. One that is recorded during a capture means something only there.
class Event {
 public:
  /// Records the work given to `stream` so far.
  explicit Event(c10::Stream stream);
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event();

  /// Moves the point. `stream` must be on the same device as before.
  void record(c10::Stream stream);
  /// Makes later work on `stream`, which may be on any device, wait for the point.
  void block(c10::Stream stream) const;

  // For the program: what it learns here orders its later work.
  bool query() const;
  void synchronize() const;

  // For Foothill itself: a program cannot rely on these, so they order nothing.
  bool poll() const;
  void wait() const;

  /// Whether it belongs to a capture in progress, so that no wait would see it happen.
  bool is_captured() const;
  /// Whether its stream is blocked before the point. Then `clock` is empty, and `wait` is not for
  /// it.
  bool is_queued() const;
  check::Clock clock() const;
  double milliseconds_until(const Event& end) const;

 private:
  /// The capture in progress that it was recorded in, or null.
  std::shared_ptr<Capture> capture() const;
  void refuse_in_capture() const;
  in_flight::Mark jobs() const;
  backlog::SignalPtr signal() const;

  c10::DeviceIndex device_;
  driver::EventHandle handle_;
  backlog::Signal::Point point_;
  /// For a record on a blocked stream: it stands in for `point_`.
  backlog::SignalPtr signal_;
  check::Clock captured_clock_;
  std::weak_ptr<Capture> capture_;
};

}  // namespace foothill::runtime
