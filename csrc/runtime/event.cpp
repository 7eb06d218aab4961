#include "runtime/event.h"

#include <c10/util/ScopeExit.h>

#include "runtime/context.h"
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
}

void Event::block(c10::Stream stream) const {
  driver().wait(handle(stream), handle_);
}

bool Event::query() const {
  return driver().query(handle_);
}

void Event::synchronize() const {
  driver().synchronize(handle_);
}

double Event::milliseconds_until(const Event& end) const {
  return driver().elapsed_milliseconds(handle_, end.handle_);
}

}  // namespace foothill::runtime
