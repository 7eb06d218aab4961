#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "runtime/memory/pools.h"
#include "runtime/streams/capture.h"
#include "runtime/streams/resources.h"

namespace foothill::runtime {

/// All that a replay needs, which it keeps alive until it has run.
class CapturedGraph : public std::enable_shared_from_this<CapturedGraph> {
 public:
  CapturedGraph(PoolId id, c10::DeviceIndex device)
      : origin_stream_("NPUGraph.capture_begin", ResourceClaim::Kind::kStream, device),
        pool_(std::move(id)),
        device_(device) {}

  /// Call it once, at the end of the capture.
  void set_recording(Recording recording);
  /// Submits each stretch between the graph's external events as one task.
  void replay(c10::Stream stream);

  const Pool& pool() const { return pool_; }
  c10::DeviceIndex device() const { return device_; }
  const Recording& recording() const { return recording_; }

 private:
  /// The entries from `begin` up to `end`, which is a barrier or the end of the recording.
  struct Stretch {
    std::size_t begin;
    std::size_t end;
    /// Each footprint once. Those of task groups are left out, since an update changes them.
    std::vector<check::Access> accesses;
  };
  /// For each entry, the accesses that only one replay could tell. Empty if nobody needs them.
  using LateAccesses = std::vector<Accesses>;

  void run(const Stretch& stretch, c10::Stream stream, Site site, LateAccesses& late);
  void run_entry(std::size_t place, c10::Stream stream, Accesses& revealed) const;
  void check_streams_again(LateAccesses& late) const;
  void check_memory();

  ResourceClaim origin_stream_;
  std::optional<ResourceClaim> forked_streams_;
  Pool pool_;
  c10::DeviceIndex device_;
  Recording recording_;
  std::vector<Stretch> stretches_;
  /// The accesses of all stretches, to device and pinned memory.
  std::vector<check::Access> memory_;
  /// Whether nodes on different streams of the capture may race through their indices.
  bool may_race_inside_ = false;
  /// The value of `segments_released()` when its memory was last found to be mapped.
  std::atomic<std::uint64_t> mapped_at_ = UINT64_MAX;
};

}  // namespace foothill::runtime
