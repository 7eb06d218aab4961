#include "driver/emulator/emulator.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>
#include <cstring>
#include <utility>
#include <vector>

#include "driver/address_space.h"
#include "driver/emulator/pages.h"
#include "driver/visible_devices.h"

namespace foothill::driver {
namespace {

/// All that an event has to remember is when it was recorded.
using Timestamp = std::atomic<std::chrono::steady_clock::time_point>;

Timestamp* timestamp(EventHandle event) {
  return std::bit_cast<Timestamp*>(event);
}

class Emulator final : public Driver, public AddressSpace {
 public:
  Emulator(Chip chip, int cards, EmulatorOptions options)
      : chip_(std::move(chip)), options_(options), used_(cards) {}

  std::optional<int> hal_device_count() override { return cards(); }

  DeviceCount runtime_device_count() override {
    const VisibleDevices visible = visible_devices(visible_devices_setting(), cards());
    return {.visible = static_cast<int>(visible.ids.size()), .installed = cards()};
  }

  bool host_addressable() override { return true; }
  void initialize(int /*device*/) override {}
  Chip chip() override { return chip_; }

  /// The card's number in the machine, so that it does not depend on which cards are visible.
  Uuid uuid(int device) override {
    Uuid bytes{};
    bytes.back() = visible_devices(visible_devices_setting(), cards()).ids.at(device);
    return bytes;
  }

  bool can_access_peer(int /*device*/, int /*peer*/) override { return true; }
  /// The emulator has no kernels of its own. The host's ask the runtime for the level.
  void set_deterministic_level(int /*level*/) override {}

  MemoryInfo memory_info(int device) override {
    return {.free = chip_.memory - std::min(chip_.memory, used_.at(device).load()),
            .total = chip_.memory};
  }

  void* allocate(int device, std::size_t bytes) override {
    if (!commit(device, bytes)) {
      return nullptr;
    }
    void* data = reserve_addresses(bytes);
    if (data == nullptr) {
      used_[device] -= bytes;
    }
    return data;
  }

  void* reserve_addresses(std::size_t bytes) override {
    return map_pages(bytes, !options_.is_sparsely_used);
  }

  void release_addresses(void* data, std::size_t bytes) noexcept override {
    unmap_pages(data, bytes);
  }

  bool commit(int device, std::size_t bytes) override {
    std::atomic<std::size_t>& used = used_.at(device);
    std::size_t before = used;
    while (options_.overcommits || bytes <= chip_.memory - before) {
      if (used.compare_exchange_weak(before, before + bytes)) {
        return true;
      }
    }
    return false;
  }

  void decommit(int device, void* data, std::size_t bytes) noexcept override {
    discard_pages(data, bytes);
    used_[device] -= bytes;
  }

  void free(int device, void* data, std::size_t bytes) noexcept override {
    unmap_pages(data, bytes);
    used_[device] -= bytes;
  }

  void discard(void* data, std::size_t bytes) noexcept override { discard_pages(data, bytes); }

  void* allocate_pinned(std::size_t bytes) override {
    return map_pages(bytes, !options_.is_sparsely_used);
  }
  void free_pinned(void* data, std::size_t bytes) noexcept override { unmap_pages(data, bytes); }

  void copy(StreamHandle /*stream*/, void* to, const void* from, std::size_t bytes,
            CopyKind /*kind*/) override {
    std::memmove(to, from, bytes);
  }

  void launch(StreamHandle /*stream*/, const KernelCall& call) override {
    throw DriverError("the emulator has no kernel " + std::string(call.kernel));
  }

  StreamHandle create_stream(int /*device*/) override { return StreamHandle{++streams_}; }
  bool query(StreamHandle /*stream*/) override { return true; }
  void synchronize(StreamHandle /*stream*/) override {}

  EventHandle create_event(int /*device*/) override {
    return std::bit_cast<EventHandle>(std::make_unique<Timestamp>().release());
  }

  void destroy(EventHandle event) noexcept override {
    const std::unique_ptr<Timestamp> owned(timestamp(event));
  }

  void record(EventHandle event, StreamHandle /*stream*/) override {
    *timestamp(event) = std::chrono::steady_clock::now();
  }

  void wait(StreamHandle /*stream*/, EventHandle /*event*/) override {}
  bool query(EventHandle /*event*/) override { return true; }
  void synchronize(EventHandle /*event*/) override {}

  double elapsed_milliseconds(EventHandle start, EventHandle end) override {
    const auto elapsed = timestamp(end)->load() - timestamp(start)->load();
    return std::chrono::duration<double, std::milli>(elapsed).count();
  }

 private:
  int cards() const { return static_cast<int>(used_.size()); }

  Chip chip_;
  EmulatorOptions options_;
  std::vector<std::atomic<std::size_t>> used_;
  std::atomic<std::uintptr_t> streams_ = 0;
};

}  // namespace

std::unique_ptr<Driver> make_emulator(Chip chip, int cards, EmulatorOptions options) {
  return std::make_unique<Emulator>(std::move(chip), cards, options);
}

}  // namespace foothill::driver
