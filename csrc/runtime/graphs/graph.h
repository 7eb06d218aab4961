#pragma once

#include <c10/core/Allocator.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "runtime/memory/pools.h"
#include "runtime/streams/capture.h"

namespace foothill::runtime {

/// Device work that is captured once and replayed on the same addresses. One thread may reset it
/// while another replays it: that replay then runs to its end.
class Graph {
 public:
  Graph() = default;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() { reset(); }

  /// Starts to capture the current stream, into a new pool if `pool` is {0, 0}. See
  /// `Capture::begin` for `any_thread`.
  void capture_begin(PoolId pool, bool any_thread);
  void capture_end();
  /// Submits the whole graph to the current stream, as one task.
  void replay();
  /// Drops the recording, or abandons a capture in progress.
  void reset() noexcept;

  // These two throw unless a capture has succeeded. `method` is what the error says was called.
  std::shared_ptr<const Recording> recording(const char* method) const;
  PoolId pool() const;

 private:
  /// All that a replay needs, which it keeps alive while it runs.
  struct Captured {
    Captured(PoolId id, c10::DeviceIndex device) : pool(id), device(device) {}

    Pool pool;
    c10::DeviceIndex device;
    Recording recording;
    /// The recording's accesses, with each footprint once.
    std::vector<check::Access> accesses;
    /// Whether nodes on different streams of the capture may race through their indices.
    bool may_race_inside = false;
    /// The value of `segments_released()` when its memory was last found to be mapped.
    std::atomic<std::uint64_t> mapped_at = UINT64_MAX;
  };

  std::shared_ptr<Captured> captured(const char* method) const;
  static void check_memory(Captured& graph);

  std::shared_ptr<Captured> in_progress_;
  std::shared_ptr<Capture> capture_;
  std::optional<PoolRoute> route_;
  /// Guarded by the lock.
  std::shared_ptr<Captured> captured_;
};

}  // namespace foothill::runtime
