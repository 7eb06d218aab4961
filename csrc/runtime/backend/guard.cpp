// PyTorch's generic devices, streams and events, over this runtime's.

#include <bit>
#include <memory>

#include "runtime/backend/install.h"
#include "runtime/base/context.h"
#include "runtime/base/immortal.h"
#include "runtime/findings/journal.h"
#include "runtime/findings/sync_debug.h"
#include "runtime/memory/allocator.h"
#include "runtime/streams/capture.h"
#include "runtime/streams/event.h"
#include "runtime/streams/stream.h"
#include "torch_adapter/device_guard.h"

namespace foothill::runtime {
namespace {

/// PyTorch's event is a null pointer until it is first recorded.
Event* as_event(void* event) {
  return static_cast<Event*>(event);
}

class Guard final : public torch_adapter::DeviceGuardImpl {
 public:
  c10::DeviceType type() const override { return kNpu; }

  c10::DeviceIndex deviceCount() const noexcept override {
    return static_cast<c10::DeviceIndex>(runtime_device_count());
  }

  c10::Device getDevice() const override { return {kNpu, current_device()}; }
  void setDevice(c10::Device device) const override { set_device(device.index()); }

  c10::Device exchangeDevice(c10::Device device) const override {
    const c10::Device previous = getDevice();
    if (previous.index() != device.index()) {
      setDevice(device);
    }
    return previous;
  }

  void uncheckedSetDevice(c10::Device device) const noexcept override {
    set_device_unchecked(device.index());
  }

  c10::Stream getStream(c10::Device device) const override {
    return current_stream(device.index());
  }

  c10::Stream getDefaultStream(c10::Device device) const override {
    return default_stream(device.index());
  }

  c10::Stream getStreamFromGlobalPool(c10::Device device, bool high_priority) const override {
    return stream_from_pool(device.index(), high_priority);
  }

  c10::Stream getNewStream(c10::Device device, int priority) const override {
    return stream_from_pool(device.index(), priority < 0);
  }

  c10::Stream exchangeStream(c10::Stream stream) const override {
    const c10::Stream previous = current_stream(stream.device_index());
    set_current_stream(stream);
    return previous;
  }

  void* getStreamNativeHandle(c10::Stream stream) const override {
    return std::bit_cast<void*>(handle(stream));
  }

  bool isStreamCapturing(const c10::Stream& stream) const override {
    return Capture::of(stream) != nullptr;
  }

  bool queryStream(const c10::Stream& stream) const override { return query(stream); }
  void synchronizeStream(const c10::Stream& stream) const override {
    announce_synchronization("Stream.synchronize");
    synchronize(stream);
  }
  void synchronizeDevice(c10::DeviceIndex device) const override {
    journal::note(journal::Kind::kSynchronization, "synchronize");
    synchronize_device(device);
  }

  void record(void** event, const c10::Stream& stream, c10::DeviceIndex /*device*/,
              c10::EventFlag /*flag*/) const override {
    if (*event == nullptr) {
      *event = std::make_unique<Event>(stream).release();
    } else {
      as_event(*event)->record(stream);
    }
  }

  void destroyEvent(void* event, c10::DeviceIndex /*device*/) const noexcept override {
    const std::unique_ptr<Event> owned(as_event(event));
  }

  void block(void* event, const c10::Stream& stream) const override {
    if (event != nullptr) {
      as_event(event)->block(stream);
    }
  }

  bool queryEvent(void* event) const override {
    return event == nullptr || as_event(event)->query();
  }

  void synchronizeEvent(void* event) const override {
    if (event != nullptr) {
      journal::note(journal::Kind::kSynchronization, "Event.synchronize");
      as_event(event)->synchronize();
    }
  }

  double elapsedTime(void* start, void* end, c10::DeviceIndex /*device*/) const override {
    TORCH_CHECK(start != nullptr && end != nullptr,
                "Both events must be recorded before calculating elapsed time.");
    return as_event(start)->milliseconds_until(*as_event(end));
  }

  void recordDataPtrOnStream(const c10::DataPtr& data, const c10::Stream& stream) const override {
    allocator().recordStream(data, stream);
  }
};

}  // namespace

void install_guard() {
  const c10::impl::DeviceGuardImplRegistrar registrar(kNpu, &immortal<Guard>());
}

}  // namespace foothill::runtime
