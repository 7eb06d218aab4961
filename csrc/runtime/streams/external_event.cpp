#include "runtime/streams/external_event.h"

#include <utility>

#include "runtime/base/context.h"
#include "runtime/base/lock.h"
#include "runtime/streams/capture.h"
#include "runtime/streams/stream.h"

namespace foothill::runtime {

ExternalEvent::ExternalEvent()
    : device_(current_device()), signal_(std::make_shared<backlog::Signal>()) {
  require_emulator("an ExternalEvent");
  initialize();
  claim_.emplace("ExternalEvent", ResourceClaim::Kind::kEvent, device_);
  signal_->external = interpreter().current_site();
}

void ExternalEvent::record(c10::Stream stream) {
  handle(stream);  // Refuses a stream that is not ours.
  TORCH_CHECK(stream.device_index() == device_, "Event device ", static_cast<int>(device_),
              " does not match recording stream's device ", static_cast<int>(stream.device_index()),
              ".");
  const auto set = [signal = signal_](c10::Stream on) { backlog::add_signal(on, signal); };
  const auto capture = Capture::of(stream);
  {
    const Lock lock;
    is_waited_ = false;
    capture_ = capture;
    captured_clock_ = capture ? capture->end_of(stream) : check::Clock();
  }
  if (capture) {
    capture->add_barrier(stream, "ExternalEvent.record", make_node(set));
  } else {
    set(stream);
  }
}

void ExternalEvent::block(c10::Stream stream) {
  handle(stream);
  const auto wait = [signal = signal_](c10::Stream on) { backlog::add_wait(on, signal); };
  const auto capture = Capture::of(stream);
  {
    const Lock lock;
    TORCH_CHECK(!std::exchange(is_waited_, true),
                "External event: A single record operation cannot be associated with multiple "
                "wait operations.");
    if (capture && capture == capture_.lock()) {
      capture->stream_waits(stream, captured_clock_);
    }
  }
  if (capture) {
    capture->add_barrier(stream, "ExternalEvent.wait", make_node(wait));
  } else {
    wait(stream);
  }
}

}  // namespace foothill::runtime
