#include "runtime/streams/stream.h"

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "driver/visible_devices.h"
#include "runtime/base/context.h"
#include "runtime/base/lock.h"
#include "runtime/races/tracker.h"
#include "runtime/streams/backlog.h"
#include "runtime/streams/capture.h"
#include "runtime/streams/in_flight.h"

namespace foothill::runtime {
namespace {

constexpr int kFirstExternal = 1 + (2 * kStreamsPerPool);
constexpr int kStreamsPerDevice = kFirstExternal + kExternalStreams;

struct DeviceStreams {
  std::array<std::optional<driver::StreamHandle>, kStreamsPerDevice> handles;
  std::array<std::recursive_mutex, kStreamsPerDevice> turns;
  std::array<unsigned, 2> handed_out;
  /// For each external stream that there has been, whether it exists now.
  std::vector<bool> external;
};

std::array<DeviceStreams, driver::kMaxDevices> devices{};
thread_local std::array<std::uint8_t, driver::kMaxDevices> thread_streams{};

c10::Stream make_stream(c10::DeviceIndex device, c10::StreamId id) {
  return c10::Stream(c10::Stream::UNSAFE, c10::Device(kNpu, device), id);
}

/// The ids below this are those that a device has given out, or may from its pools.
c10::StreamId stream_count(c10::DeviceIndex device) {
  const Lock lock;
  return kFirstExternal + std::ssize(devices[device].external);
}

void check(c10::Stream stream) {
  TORCH_CHECK(stream.device_type() == kNpu && stream.device_index() >= 0 && stream.id() >= 0,
              "Expected an npu stream, but got ", stream);
  const c10::DeviceIndex device = checked_device(stream.device_index());
  TORCH_CHECK(stream.id() < kFirstExternal || stream.id() < stream_count(device),
              "Expected an npu stream, but got ", stream);
}

}  // namespace

c10::Stream default_stream(c10::DeviceIndex device) {
  return make_stream(checked_device(device), 0);
}

c10::Stream stream_from_pool(c10::DeviceIndex device, bool high_priority) {
  initialize();
  device = checked_device(device);
  const unsigned pool = high_priority ? 1 : 0;
  const Lock lock;
  const unsigned turn = devices[device].handed_out[pool]++ % kStreamsPerPool;
  return make_stream(device, 1 + (pool * kStreamsPerPool) + turn);
}

c10::Stream create_external_stream(c10::DeviceIndex device) {
  initialize();
  device = checked_device(device);
  const Lock lock;
  std::vector<bool>& exists = devices[device].external;
  const auto place = std::ranges::find(exists, false) - exists.begin();
  TORCH_CHECK(place < kExternalStreams, "foothill emulates at most ", kExternalStreams,
              " external streams on a card. Give some up with npuStreamDestroy.");
  exists.resize(std::max(std::ssize(exists), place + 1));
  exists[place] = true;
  return make_stream(device, kFirstExternal + place);
}

void destroy_external_stream(c10::Stream stream) {
  const Lock lock;
  devices.at(stream.device_index()).external.at(stream.id() - kFirstExternal) = false;
}

c10::Stream current_stream(c10::DeviceIndex device) {
  if (device < 0) {
    device = current_device();
  }
  // Not checked against the count: fake tensors may name cards that the machine lacks.
  return make_stream(device, device < driver::kMaxDevices ? thread_streams[device] : 0);
}

void set_current_stream(c10::Stream stream) {
  if (stream != current_stream(stream.device_index())) {
    check(stream);
    thread_streams[stream.device_index()] = static_cast<std::uint8_t>(stream.id());
  }
}

driver::StreamHandle handle(c10::Stream stream) {
  driver::Driver& card = driver();
  check(stream);
  const Lock lock;
  auto& slot = devices[stream.device_index()].handles[stream.id()];
  if (!slot) {
    slot = card.create_stream(stream.device_index());
  }
  return *slot;
}

std::unique_lock<std::recursive_mutex> take_turn(c10::Stream stream) {
  std::unique_lock turn(devices.at(stream.device_index()).turns.at(stream.id()), std::try_to_lock);
  if (!turn) {
    interpreter().block([&] { turn.lock(); });
  }
  return turn;
}

bool query(c10::Stream stream) {
  Capture::refuse(stream, "querying the stream");
  const driver::StreamHandle on_card = handle(stream);
  take_turn(stream);
  const bool done = !backlog::is_blocked(stream) && driver().query(on_card) &&
                    in_flight::is_done(in_flight::end_of(stream));
  if (done) {
    races::host_waits(races::end_of(stream));
  }
  return done;
}

void synchronize(c10::Stream stream) {
  Capture::refuse_stream_synchronization(stream, "a blocking copy or a stream synchronisation");
  driver().synchronize(handle(stream));
  backlog::wait_for(stream);
  take_turn(stream);
  const in_flight::Mark jobs = in_flight::end_of(stream);
  in_flight::wait(jobs);
  races::host_waits(races::end_of(stream));
  in_flight::raise_failure(jobs);
}

void synchronize_device(c10::DeviceIndex device) {
  driver::Driver& card = driver();
  device = checked_device(device);
  Capture::refuse_device_synchronization(device);
  const auto handles = [&] {
    const Lock lock;
    const auto& all = devices[device].handles;
    return std::vector(all.begin(), all.begin() + stream_count(device));
  }();
  std::vector<in_flight::Mark> jobs;
  for (c10::StreamId id = 0; id < std::ssize(handles); ++id) {
    backlog::wait_for(make_stream(device, id));
    take_turn(make_stream(device, id));
    if (const auto& stream = handles[id]) {
      card.synchronize(*stream);
      in_flight::wait(jobs.emplace_back(in_flight::end_of(make_stream(device, id))));
    }
  }
  races::host_waits(races::end_of(c10::Device(kNpu, device)));
  std::ranges::for_each(jobs, in_flight::raise_failure);
}

}  // namespace foothill::runtime
