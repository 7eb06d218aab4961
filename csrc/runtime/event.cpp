#include "runtime/event.h"

#include <c10/util/ScopeExit.h>

#include "runtime/context.h"
#include "runtime/lock.h"
#include "runtime/races/tracker.h"
#include "runtime/stream.h"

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
  const Lock lock;
  clock_ = races::end_of(stream);
}

void Event::block(c10::Stream stream) const {
  driver().wait(handle(stream), handle_);
  races::stream_waits(stream, clock());
}

bool Event::query() const {
  const bool done = poll();
  if (done) {
    races::host_waits(clock());
  }
  return done;
}

void Event::synchronize() const {
  wait();
  races::host_waits(clock());
}

bool Event::poll() const {
  return driver().query(handle_);
}

void Event::wait() const {
  driver().synchronize(handle_);
}

check::Clock Event::clock() const {
  const Lock lock;
  return clock_;
}

double Event::milliseconds_until(const Event& end) const {
  return driver().elapsed_milliseconds(handle_, end.handle_);
}

}  // namespace foothill::runtime
