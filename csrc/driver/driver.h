#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>

#include "chip/chips.h"
#include "driver/kernel.h"

namespace foothill::driver {

/// A failed call into a driver. The message names the call and the cause.
class DriverError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

using chip::Chip;
using Uuid = std::array<std::uint8_t, 16>;

struct DeviceCount {
  int visible = 0;
  /// The cards in the machine, if the driver knows that without asking the HAL.
  std::optional<int> installed;
};

struct MemoryInfo {
  std::size_t free;
  std::size_t total;
};

enum class CopyKind : std::uint8_t { kHostToDevice, kDeviceToHost, kDeviceToDevice };

// Opaque handles. Only the driver that made one may look inside.
enum class StreamHandle : std::uintptr_t {};
enum class EventHandle : std::uintptr_t {};

/// The one seam between Foothill and a card.
///
/// Devices are numbered as the process sees them, after ASCEND_RT_VISIBLE_DEVICES. Work on one
/// stream runs in the order it was given, and may not have started when the call returns. Every
/// method may be called from any thread, and throws DriverError unless it is noexcept. What
/// goes wrong in one of those, or on the card, is thrown by a later `synchronize`.
class Driver {
 public:
  Driver() = default;
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  virtual ~Driver() = default;

  /// The cards in the machine, visible or not. Nothing if there is no HAL to ask.
  virtual std::optional<int> hal_device_count() = 0;
  /// The visible cards, as the runtime counts them. Never asks the HAL.
  virtual DeviceCount runtime_device_count() = 0;

  /// Whether the host may dereference this driver's device pointers. If so, the CPU's kernels work
  /// on them in place, and `launch` is never called.
  virtual bool host_addressable() = 0;

  /// Called before any method below, and again if it failed. It starts one card, and any other
  /// starts when it is first named.
  virtual void initialize(int device) = 0;
  /// Waits for all work, and gives up the cards with all that is left on them. Afterwards the
  /// methods that release something do nothing, and the others may throw.
  virtual void finalize() {}
  virtual Chip chip() = 0;
  /// All zeros if the card, or its CANN, has none.
  virtual Uuid uuid(int device) = 0;
  /// For two different cards.
  virtual bool can_access_peer(int device, int peer) = 0;
  /// For the card's own kernels, from 0 to 3. Throws if the card lacks that level.
  virtual void set_deterministic_level(int level) = 0;

  virtual MemoryInfo memory_info(int device) = 0;
  /// Null when the card is full. The result is aligned to at least 64 bytes.
  virtual void* allocate(int device, std::size_t bytes) = 0;
  /// Waits for the work that still uses the memory.
  virtual void free(int device, void* data, std::size_t bytes) noexcept = 0;
  /// A hint: the contents are no longer needed, though the memory stays allocated.
  virtual void discard(void* /*data*/, std::size_t /*bytes*/) noexcept {}
  /// Null when the host is full. If device memory is host addressable, the result has whole pages
  /// to itself, which the race checker may protect.
  virtual void* allocate_pinned(std::size_t bytes) = 0;
  virtual void free_pinned(void* data, std::size_t bytes) noexcept = 0;
  /// Pinned memory must stay valid until the stream has run the copy; other host memory is done
  /// with when the call returns. Unless it is host addressable, device memory must be on the
  /// stream's own card.
  virtual void copy(StreamHandle stream, void* to, const void* from, std::size_t bytes,
                    CopyKind kind) = 0;
  virtual void launch(StreamHandle stream, const KernelCall& call) = 0;

  /// Streams live as long as the driver.
  virtual StreamHandle create_stream(int device) = 0;
  virtual bool query(StreamHandle stream) = 0;
  virtual void synchronize(StreamHandle stream) = 0;

  virtual EventHandle create_event(int device) = 0;
  virtual void destroy(EventHandle event) noexcept = 0;
  virtual void record(EventHandle event, StreamHandle stream) = 0;
  /// If the event is another card's, the host may have to wait for it too.
  virtual void wait(StreamHandle stream, EventHandle event) = 0;
  virtual bool query(EventHandle event) = 0;
  virtual void synchronize(EventHandle event) = 0;
  /// Waits for both.
  virtual double elapsed_milliseconds(EventHandle start, EventHandle end) = 0;
};

}  // namespace foothill::driver
