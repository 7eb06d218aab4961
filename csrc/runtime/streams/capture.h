#pragma once

#include <c10/core/Allocator.h>
#include <c10/core/Stream.h>

#include <memory>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "runtime/races/timeline.h"
#include "runtime/streams/task.h"

namespace foothill::runtime {

/// What a capture leaves behind.
struct Recording {
  struct Entry {
    const char* name;
    c10::Stream stream;
    Step step;
  };

  /// In the order of capture, which respects every wait between the streams.
  std::vector<Entry> entries;
  std::vector<check::Access> accesses;
};

/// A capture in progress: of its origin stream, and of every stream that has waited for one of its
/// events. Their tasks are recorded instead of run, and checked for races among themselves.
class Capture {
 public:
  /// With `any_thread`, a device synchronisation spoils it whichever thread asks.
  static std::shared_ptr<Capture> begin(c10::Stream origin, c10::MempoolId_t pool, bool any_thread);
  /// The capture that the stream is part of, or null.
  static std::shared_ptr<Capture> of(c10::Stream stream);
  /// Whether any capture is in progress. Cheap.
  static bool any() noexcept;

  /// Each spoils the captures that forbid `what`, and throws if there is one.
  static void refuse(c10::Stream stream, std::string_view what);
  static void refuse_device_synchronization(c10::DeviceIndex device);
  [[noreturn]] void spoil(std::string_view what);

  Capture(c10::Stream origin, c10::MempoolId_t pool, bool any_thread);

  void add(c10::Stream stream, const Task& task);
  check::Clock end_of(c10::Stream stream);
  /// Makes the stream part of the capture, if it is not yet.
  void stream_waits(c10::Stream stream, const check::Clock& point);

  /// Frees the streams, whatever else happens. Throws if the capture is spoilt or unjoined.
  Recording end();
  void abandon() noexcept;

  bool is_active() const;
  c10::Stream origin() const { return origin_; }
  c10::MempoolId_t pool() const { return pool_; }

 private:
  c10::Stream origin_;
  c10::MempoolId_t pool_;
  bool any_thread_;
  std::thread::id thread_ = std::this_thread::get_id();
  races::Timeline timeline_;
  Recording recording_;
  std::string spoilt_by_;
};

}  // namespace foothill::runtime
