#include "runtime/base/context.h"

#include <c10/util/Exception.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <optional>
#include <string>
#include <unordered_set>
#include <utility>

#include "driver/visible_devices.h"
#include "runtime/base/immortal.h"
#include "runtime/base/lock.h"

namespace foothill::runtime {
namespace {

enum class Phase : std::uint8_t { kUnused, kInitialized, kBadFork };

struct Context {
  std::shared_ptr<driver::Driver> driver;
  std::unordered_set<std::string> warnings_given;
  /// Why the cards could not be counted, the last time.
  std::string counting_error;
};

Context& context() {
  static auto& instance = immortal<Context>();
  return instance;
}

std::atomic<Phase> phase = Phase::kUnused;
std::atomic<int> cached_runtime_count = 0;
std::atomic<int> settled_count = -1;
thread_local c10::DeviceIndex thread_device = 0;

/// Counting shares ownership, since `set_driver` may still be called.
std::shared_ptr<driver::Driver> counting_driver() {
  const Lock lock;
  TORCH_CHECK(context().driver, "foothill: no driver has been chosen");
  return context().driver;
}

void warn_once(const std::string& message) {
  {
    const Lock lock;
    if (message.empty() || !context().warnings_given.insert(message).second) {
      return;
    }
  }
  TORCH_WARN("foothill: ", message);
}

std::optional<int> hal_device_count() {
  const auto setting = driver::visible_devices_setting();
  if (setting && (setting->empty() || setting->front() < '0' || setting->front() > '9')) {
    // No id at all: the answer is the same on any machine, so the HAL is not loaded.
    warn_once(driver::visible_devices(setting, driver::kMaxDevices).mistake);
    return 0;
  }
  std::optional<int> cards;
  try {
    cards = counting_driver()->hal_device_count();
  } catch (const driver::DriverError& error) {
    warn_once(std::string("Can't get ascend_hal device count: ") + error.what());
  }
  if (!cards || *cards < 0) {
    return std::nullopt;
  }
  const auto visible = driver::visible_devices(setting, std::min(*cards, driver::kMaxDevices));
  warn_once(visible.mistake);
  return static_cast<int>(visible.ids.size());
}

}  // namespace

void set_driver(std::unique_ptr<driver::Driver> driver) {
  const Lock lock;
  TORCH_CHECK(phase == Phase::kUnused, "foothill: the driver cannot change once it is in use");
  context().driver = std::move(driver);
  cached_runtime_count = 0;
}

void require_emulator(std::string_view feature) {
  TORCH_CHECK_NOT_IMPLEMENTED(counting_driver()->host_addressable(), "foothill: ", feature,
                              " needs the emulator, and the driver is cann. Use --driver emulator, "
                              "or the vendor's torch_npu.");
}

int runtime_device_count() noexcept {
  if (const int cached = cached_runtime_count; cached > 0) {
    return cached;
  }
  const auto note_error = [](const char* error) {
    const Lock lock;
    context().counting_error = error;
  };
  try {
    note_error("");
    const auto [visible, installed] = counting_driver()->runtime_device_count();
    const auto setting = driver::visible_devices_setting();
    warn_once(driver::visible_devices(setting, installed.value_or(driver::kMaxDevices)).mistake);
    return cached_runtime_count = std::clamp(visible, 0, driver::kMaxDevices);
  } catch (const std::exception& error) {
    note_error(error.what());
    warn_once(std::string("cannot count the cards, so there are none: ") + error.what());
    return 0;
  }
}

int device_count() {
  if (const int settled = settled_count; settled >= 0) {
    return settled;
  }
  const std::optional<int> from_hal = hal_device_count();
  return from_hal ? *from_hal : runtime_device_count();
}

void initialize() {
  if (is_initialized()) {
    return;
  }
  TORCH_CHECK(!in_bad_fork(),
              "Cannot re-initialize NPU in forked subprocess. To use NPU with multiprocessing, "
              "you must use the 'spawn' start method");
  if (runtime_device_count() == 0) {
    const Lock lock;
    const std::string& cause = context().counting_error;
    TORCH_CHECK(false, "foothill: no NPU is visible, error code is 207004. ",
                cause.empty() ? "`foothill info` says why." : "Counting the cards failed: ", cause);
  }
  const int count = device_count();
  const Lock lock;
  if (phase == Phase::kUnused) {
    context().driver->initialize(thread_device < runtime_device_count() ? thread_device : 0);
    settled_count = count;
    pthread_atfork(nullptr, nullptr, [] { phase = Phase::kBadFork; });
    phase = Phase::kInitialized;
  }
}

bool is_initialized() noexcept {
  return phase == Phase::kInitialized;
}

bool in_bad_fork() noexcept {
  return phase == Phase::kBadFork;
}

void finalize() {
  counting_driver()->finalize();
}

driver::Driver& driver() {
  initialize();
  return *context().driver;
}

const chip::Chip& current_chip() {
  // The driver cannot change once it has started.
  static const auto& record = immortal<chip::Chip>(driver().chip());
  return record;
}

driver::Driver& releasing_driver() noexcept {
  return *context().driver;
}

c10::DeviceIndex current_device() noexcept {
  return thread_device;
}

void set_device(c10::DeviceIndex device) {
  thread_device = checked_device(device);
}

void set_device_unchecked(c10::DeviceIndex device) noexcept {
  thread_device = device;
}

c10::DeviceIndex checked_device(int device) {
  if (device < 0) {
    return thread_device;
  }
  const int count = runtime_device_count();
  TORCH_CHECK(device < count,
              "NPU function error: call aclrtSetDevice failed, error code is 107001\n"
              "Invalid device ID. npu:",
              device, " was asked for, and the device count is ", count,
              ". See --devices and ASCEND_RT_VISIBLE_DEVICES.");
  return static_cast<c10::DeviceIndex>(device);
}

}  // namespace foothill::runtime
