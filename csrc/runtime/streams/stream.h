#pragma once

#include <c10/core/Stream.h>

#include <mutex>

#include "driver/driver.h"

namespace foothill::runtime {

/// Each device has a default stream, and a pool of this many streams for each of two priorities.
inline constexpr int kStreamsPerPool = 32;
/// Foothill's own limit, and not a card's.
inline constexpr int kExternalStreams = 128;

c10::Stream default_stream(c10::DeviceIndex device);
/// The pool hands its streams out in turn, so the 33rd is the first again, as on a card.
c10::Stream stream_from_pool(c10::DeviceIndex device, bool high_priority);

/// A stream outside the pools, as another library would make one. Throws if the device has
/// `kExternalStreams` of them already.
c10::Stream create_external_stream(c10::DeviceIndex device);
void destroy_external_stream(c10::Stream stream);

/// The calling thread's stream on a device. Reading it does not initialise anything.
c10::Stream current_stream(c10::DeviceIndex device);
/// Leaves the current device as it is.
void set_current_stream(c10::Stream stream);

/// The driver's stream, created on first use. Throws if `stream` is not one of this runtime's.
driver::StreamHandle handle(c10::Stream stream);

/// Waits until no other thread is running a task on the stream, which must be a checked one, and
/// keeps the others out for as long as the result is held.
std::unique_lock<std::recursive_mutex> take_turn(c10::Stream stream);

// What the host learns through these three orders its later work.
bool query(c10::Stream stream);
void synchronize(c10::Stream stream);
/// Waits for every stream of the device.
void synchronize_device(c10::DeviceIndex device);

}  // namespace foothill::runtime
