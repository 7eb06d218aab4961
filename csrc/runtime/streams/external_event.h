#pragma once

#include <c10/core/Stream.h>

#include <memory>
#include <optional>

#include "runtime/streams/backlog.h"
#include "runtime/streams/resources.h"

namespace foothill::runtime {

class Capture;

/// An event that a stream may wait for before it is recorded. A record sets it, and the one wait
/// that it ends clears it. In a capture both become nodes, and act in each replay.
/// Source: Ascend/pytorch, torch_npu/csrc/core/npu/NPUEvent.cpp.
class ExternalEvent {
 public:
  /// It belongs to the current device.
  ExternalEvent();

  void record(c10::Stream stream);
  /// Blocks the stream until a record. See Note [A blocked stream].
  void block(c10::Stream stream);

 private:
  c10::DeviceIndex device_;
  std::optional<ResourceClaim> claim_;
  backlog::SignalPtr signal_;
  // The lock guards the rest.
  /// Whether the program has called `block` since its last `record`.
  bool is_waited_ = false;
  /// The capture that it was last recorded in, and the point there.
  std::weak_ptr<Capture> capture_;
  check::Clock captured_clock_;
};

}  // namespace foothill::runtime
