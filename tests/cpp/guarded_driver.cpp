#include "guarded_driver.h"

#include <sys/mman.h>

#include <array>
#include <cstring>
#include <functional>
#include <map>
#include <mutex>
#include <vector>

#include "driver/driver.h"
#include "ops/install.h"
#include "runtime/context.h"
#include "runtime/memory/allocator.h"
#include "runtime/memory/pinned.h"

namespace foothill::tests {
namespace {

using driver::CopyKind;
using driver::DriverError;
using driver::EventHandle;
using driver::StreamHandle;

void* map(std::size_t bytes, int protection) {
  return mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

class GuardedDriver final : public driver::Driver {
 public:
  std::optional<int> hal_device_count() override { return 2; }
  driver::DeviceCount runtime_device_count() override { return {.visible = 2, .installed = 2}; }
  void initialize() override {}
  driver::Chip chip() override { return {"Guarded", 0, 0, 0, kCardMemory, 0}; }
  bool host_addressable() override { return false; }
  void set_deterministic_level(int level) override { level_of_driver = level; }

  driver::MemoryInfo memory_info(int device) override {
    return {.free = kCardMemory - used_.at(device), .total = kCardMemory};
  }

  void* allocate(int device, std::size_t bytes) override {
    if (bytes > memory_info(device).free) {
      return nullptr;
    }
    used_.at(device) += bytes;
    auto* address = static_cast<char*>(map(bytes, PROT_NONE));
    contents_[address].resize(bytes);
    return address;
  }

  void free(int device, void* data, std::size_t bytes) noexcept override {
    for (std::size_t stream = 0; stream < streams_.size(); ++stream) {
      run_until({.stream = stream, .position = streams_[stream].work.size()});
    }
    contents_.erase(static_cast<char*>(data));
    munmap(data, bytes);
    used_[device] -= bytes;
  }

  void* allocate_pinned(std::size_t bytes) override { return map(bytes, PROT_READ | PROT_WRITE); }
  void free_pinned(void* data, std::size_t bytes) noexcept override { munmap(data, bytes); }

  void copy(StreamHandle stream, void* to, const void* from, std::size_t bytes,
            CopyKind kind) override {
    void* real_to = kind == CopyKind::kDeviceToHost ? to : behind(to, bytes);
    const void* real_from = kind == CopyKind::kHostToDevice ? from : behind(from, bytes);
    queue(stream).work.emplace_back([=] { std::memmove(real_to, real_from, bytes); });
  }

  StreamHandle create_stream(int /*device*/) override {
    streams_.emplace_back();
    return StreamHandle{streams_.size() - 1};
  }

  bool query(StreamHandle stream) override { return reached(end_of(stream)); }
  void synchronize(StreamHandle stream) override { run_until(end_of(stream)); }

  EventHandle create_event(int /*device*/) override { return EventHandle{++events_created_}; }
  void destroy(EventHandle event) noexcept override { events_.erase(event); }
  void record(EventHandle event, StreamHandle stream) override { events_[event] = end_of(stream); }

  void wait(StreamHandle stream, EventHandle event) override {
    queue(stream).work.emplace_back([this, point = events_.at(event)] { run_until(point); });
  }

  bool query(EventHandle event) override { return reached(events_.at(event)); }
  void synchronize(EventHandle event) override { run_until(events_.at(event)); }

  double elapsed_milliseconds(EventHandle /*start*/, EventHandle /*end*/) override {
    throw DriverError("this driver keeps no time");
  }

 private:
  struct Queue {
    std::vector<std::function<void()>> work;
    std::size_t done = 0;
  };
  struct Point {
    std::size_t stream;
    std::size_t position;
  };

  Queue& queue(StreamHandle stream) { return streams_.at(static_cast<std::size_t>(stream)); }

  Point end_of(StreamHandle stream) {
    return {.stream = static_cast<std::size_t>(stream), .position = queue(stream).work.size()};
  }

  bool reached(Point point) const { return streams_[point.stream].done >= point.position; }

  void run_until(Point point) {
    while (!reached(point)) {
      Queue& stream = streams_[point.stream];
      stream.work[stream.done++]();
    }
  }

  /// Where the bytes at a device address really are.
  char* behind(const void* data, std::size_t bytes) {
    const auto* address = static_cast<const char*>(data);
    auto after = contents_.upper_bound(address);
    if (after != contents_.begin()) {
      auto& [start, content] = *--after;
      if (address + bytes <= start + content.size()) {
        return content.data() + (address - start);
      }
    }
    throw DriverError("a copy names device memory that is not allocated");
  }

  std::map<const char*, std::vector<char>> contents_;
  std::array<std::size_t, 2> used_{};
  std::vector<Queue> streams_;
  std::map<EventHandle, Point> events_;
  std::uintptr_t events_created_ = 0;
};

}  // namespace

void OnGuardedDriver::SetUp() {
  static std::once_flag once;
  std::call_once(once, [] {
    runtime::set_driver(std::make_unique<GuardedDriver>());
    ops::install();
    runtime::initialize();
  });
  runtime::allocator().emptyCache();
  runtime::pinned_allocator().empty_cache();
}

}  // namespace foothill::tests
