#include "driver/cann/cann.h"

#include <cstdint>
#include <mutex>

#include "driver/cann/library.h"

namespace foothill::driver {
namespace {

int count_with(const Library& library, const char* symbol) {
  std::uint32_t count = 0;
  const int status = library.function<int(std::uint32_t*)>(symbol)(&count);
  if (status != 0) {
    throw DriverError(std::string("call ") + symbol + " failed, error code is " +
                      std::to_string(status));
  }
  return static_cast<int>(count);
}

[[noreturn]] void only_counts() {
  throw DriverError(
      "foothill: the cann driver only counts cards; running on them is not implemented. Use "
      "--driver emulator, or the vendor's torch_npu.");
}

class Cann final : public Driver {
 public:
  std::optional<int> hal_device_count() override {
    try {
      // Unloaded again, so that a process which only asks keeps none of the vendor's state.
      return count_with(Library("libascend_hal.so"), "drvGetDevNum");
    } catch (const MissingLibrary&) {
      return std::nullopt;
    }
  }

  DeviceCount runtime_device_count() override {
    return {.visible = count_with(runtime(), "aclrtGetDeviceCount"), .installed = std::nullopt};
  }

  void initialize() override { only_counts(); }
  Chip chip() override { only_counts(); }
  bool host_addressable() override { return false; }
  void set_deterministic_level(int /*level*/) override { only_counts(); }

  MemoryInfo memory_info(int /*device*/) override { only_counts(); }
  void* allocate(int /*device*/, std::size_t /*bytes*/) override { only_counts(); }
  void* allocate_pinned(std::size_t /*bytes*/) override { only_counts(); }
  void copy(StreamHandle /*stream*/, void* /*to*/, const void* /*from*/, std::size_t /*bytes*/,
            CopyKind /*kind*/) override {
    only_counts();
  }
  StreamHandle create_stream(int /*device*/) override { only_counts(); }
  bool query(StreamHandle /*stream*/) override { only_counts(); }
  void synchronize(StreamHandle /*stream*/) override { only_counts(); }
  EventHandle create_event(int /*device*/) override { only_counts(); }
  void record(EventHandle /*event*/, StreamHandle /*stream*/) override { only_counts(); }
  void wait(StreamHandle /*stream*/, EventHandle /*event*/) override { only_counts(); }
  bool query(EventHandle /*event*/) override { only_counts(); }
  void synchronize(EventHandle /*event*/) override { only_counts(); }
  double elapsed_milliseconds(EventHandle /*start*/, EventHandle /*end*/) override {
    only_counts();
  }

  // Nothing can have been created, so there is nothing to release.
  void free(int /*device*/, void* /*data*/, std::size_t /*bytes*/) noexcept override {}
  void free_pinned(void* /*data*/, std::size_t /*bytes*/) noexcept override {}
  void destroy(EventHandle /*event*/) noexcept override {}

 private:
  const Library& runtime() {
    const std::scoped_lock lock(mutex_);
    if (!runtime_) {
      runtime_ = std::make_unique<Library>("libascendcl.so");
    }
    return *runtime_;
  }

  std::mutex mutex_;
  std::unique_ptr<Library> runtime_;
};

}  // namespace

std::unique_ptr<Driver> make_cann() {
  return std::make_unique<Cann>();
}

}  // namespace foothill::driver
