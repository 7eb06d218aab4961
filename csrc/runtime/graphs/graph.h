#pragma once

#include <c10/core/Allocator.h>

#include <memory>
#include <optional>

#include "runtime/graphs/replay.h"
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
  /// Submits the whole graph to the current stream.
  void replay();
  /// Drops the recording, or abandons a capture in progress.
  void reset() noexcept;

  // These two throw unless a capture has succeeded. `method` is what the error says was called.
  std::shared_ptr<const Recording> recording(const char* method) const;
  PoolId pool() const;

 private:
  std::shared_ptr<CapturedGraph> captured(const char* method) const;

  std::shared_ptr<CapturedGraph> in_progress_;
  std::shared_ptr<Capture> capture_;
  std::optional<PoolRoute> route_;
  /// Guarded by the lock.
  std::shared_ptr<CapturedGraph> captured_;
};

}  // namespace foothill::runtime
