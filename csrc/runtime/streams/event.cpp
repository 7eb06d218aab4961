#include "runtime/streams/event.h"

#include <c10/util/ScopeExit.h>

#include "runtime/base/context.h"
#include "runtime/base/lock.h"
#include "runtime/findings/hazards.h"
#include "runtime/races/tracker.h"
#include "runtime/streams/capture.h"
#include "runtime/streams/stream.h"

namespace foothill::runtime {

Event::Event(c10::Stream stream)
    : device_(checked_device(stream.device_index())), handle_(driver().create_event(device_)) {
  auto on_failure = c10::make_scope_exit([this] { releasing_driver().destroy(handle_); });
  record(stream);
  on_failure.release();
}

Event::~Event() {
  releasing_driver().destroy(handle_);
}

void Event::record(c10::Stream stream) {
  TORCH_CHECK(stream.device_index() == device_, "Event device npu:", static_cast<int>(device_),
              " does not match recording stream's device ", stream.device(), ".");
  driver().record(handle_, handle(stream));
  const auto current = Capture::of(stream);
  const Lock lock;
  capture_ = current;
  captured_clock_ = current ? current->end_of(stream) : check::Clock();
  signal_ = current ? nullptr : backlog::signal_at_end_of(stream);
  point_ = {};
  if (!current && !signal_) {
    point_ = {.clock = races::end_of(stream), .jobs = in_flight::end_of(stream)};
  }
}

void Event::block(c10::Stream stream) const {
  if (backlog::any() && (is_queued() || backlog::is_blocked(stream)) && !is_captured() &&
      !Capture::of(stream)) {
    handle(stream);  // Refuses a stream that is not ours.
    backlog::add_wait(stream, signal());
    return;
  }
  const in_flight::Mark awaited = jobs();
  if (awaited && (is_captured() || Capture::of(stream))) {
    in_flight::wait(awaited);
  } else if (!in_flight::wait_a_while(awaited)) {
    handle(stream);
    backlog::add_wait_for_jobs(stream, {.clock = clock(), .jobs = awaited});
    return;
  }
  if (const auto own = capture()) {
    const Lock lock;
    own->stream_waits(stream, captured_clock_);
  } else if (!Capture::of(stream)) {
    driver().wait(handle(stream), handle_);
    races::stream_waits(stream, clock());
  }
  in_flight::raise_failure(awaited);
}

bool Event::query() const {
  refuse_in_capture();
  const bool done = poll();
  if (done) {
    races::host_waits(clock());
  }
  return done;
}

void Event::synchronize() const {
  hazards::note_use_of_current_card("Event.synchronize");
  refuse_in_capture();
  if (is_queued()) {
    backlog::wait_for(*signal());
  }
  const in_flight::Mark awaited = jobs();
  in_flight::wait(awaited);
  wait();
  races::host_waits(clock());
  in_flight::raise_failure(awaited);
}

bool Event::poll() const {
  return !is_captured() && !is_queued() && driver().query(handle_) && in_flight::is_done(jobs());
}

void Event::wait() const {
  in_flight::wait_quietly(jobs());
  driver().synchronize(handle_);
}

in_flight::Mark Event::jobs() const {
  const Lock lock;
  return signal_ && signal_->point ? signal_->point->jobs : point_.jobs;
}

backlog::SignalPtr Event::signal() const {
  const Lock lock;
  return signal_ ? signal_
                 : std::make_shared<backlog::Signal>(
                       backlog::Signal{.point = point_, .external = std::nullopt});
}

bool Event::is_queued() const {
  const Lock lock;
  return signal_ && !signal_->point;
}

check::Clock Event::clock() const {
  const Lock lock;
  return signal_ && signal_->point ? signal_->point->clock : point_.clock;
}

bool Event::is_captured() const {
  return Capture::any() && capture() != nullptr;
}

std::shared_ptr<Capture> Event::capture() const {
  const Lock lock;
  auto own = capture_.lock();
  return own && own->is_active() ? own : nullptr;
}

void Event::refuse_in_capture() const {
  if (const auto own = capture()) {
    own->invalidate("waiting for, or querying, an event");
  }
}

double Event::milliseconds_until(const Event& end) const {
  return driver().elapsed_milliseconds(handle_, end.handle_);
}

}  // namespace foothill::runtime
