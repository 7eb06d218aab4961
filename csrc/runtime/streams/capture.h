#pragma once

#include <c10/core/Stream.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "runtime/base/interpreter.h"
#include "runtime/races/timeline.h"
#include "runtime/streams/task.h"

namespace foothill::runtime {

class TaskGroup;

/// What a capture produces.
struct Recording {
  /// One task.
  struct Entry {
    const char* name;
    c10::Stream stream;
    Site site;
    /// Which of the capture's tasks are done when this one is, by their places in `streams`.
    check::Clock clock;
    Accesses accesses;
    NodePtr node;
    /// Whether it is no task, but a record of an external event or a wait for one. A replay runs
    /// such a node as it is submitted, and the node queues itself on the stream.
    bool is_barrier = false;
    /// The task group that can replace it, if any.
    std::shared_ptr<TaskGroup> group = nullptr;
    std::size_t place_in_group = 0;
  };

  /// In the order of capture, which respects every wait between the streams.
  std::vector<Entry> entries;
  std::vector<c10::Stream> streams;
  /// What the host does at the start of each replay.
  std::vector<std::function<void()>> prologues;
};

/// Keeps a task for later. It allocates the results, and leaves the entry's clock empty.
Recording::Entry record_task(c10::Stream stream, const Task& task);

/// A capture in progress: of its origin stream, and of every stream that has waited for one of its
/// events. Their tasks are recorded instead of run, and checked for races among themselves.
class Capture {
 public:
  /// With `any_thread`, a device synchronisation invalidates it whichever thread asks.
  static std::shared_ptr<Capture> begin(c10::Stream origin, bool any_thread);
  /// The capture that the stream is part of, or null.
  static std::shared_ptr<Capture> of(c10::Stream stream);
  /// Whether any capture is in progress. Cheap.
  static bool any() noexcept;

  /// Each invalidates the captures that forbid `what`, and throws if there is one. The first
  /// also throws during an update of a task group.
  static void refuse(c10::Stream stream, std::string_view what);
  static void refuse_device_synchronization(c10::DeviceIndex device);
  [[noreturn]] void invalidate(std::string_view what);
  /// Throws if the stream is being captured. The capture stays valid, as it does on a card.
  /// Source: Ascend/pytorch, test/npu/test_aclgraph_rng_state.py.
  static void refuse_stream_synchronization(c10::Stream stream, std::string_view what);

  Capture(c10::Stream origin, bool any_thread);

  void add(c10::Stream stream, const Task& task);
  /// `name` must live for ever.
  void add_barrier(c10::Stream stream, const char* name, NodePtr node);
  /// Until `end_group`, the stream's tasks join the group.
  void begin_group(c10::Stream stream, std::shared_ptr<TaskGroup> group);
  std::shared_ptr<TaskGroup> end_group(c10::Stream stream);
  void add_prologue(std::function<void()> prologue);
  check::Clock end_of(c10::Stream stream);
  /// Makes the stream part of the capture, if it is not yet.
  void stream_waits(c10::Stream stream, const check::Clock& point);

  /// Frees the streams, whatever else happens. Throws if the capture is invalid, or has a stream
  /// that was not joined.
  Recording end();
  void abandon() noexcept;

  bool is_active() const;
  c10::Stream origin() const { return origin_; }

 private:
  void append(Recording::Entry entry);

  c10::Stream origin_;
  bool any_thread_;
  std::thread::id thread_ = std::this_thread::get_id();
  races::Timeline timeline_;
  Recording recording_;
  std::string invalidated_by_;
  std::shared_ptr<TaskGroup> open_group_;
  std::optional<c10::Stream> group_stream_;
};

}  // namespace foothill::runtime
