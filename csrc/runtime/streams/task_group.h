#pragma once

#include <c10/core/Stream.h>

#include <memory>
#include <string_view>
#include <vector>

#include "runtime/streams/capture.h"

namespace foothill::runtime {

/// Consecutive tasks of a capture that can be replaced afterwards, which is how a graph gets new
/// host arguments. Source: CANN's runtime API, aclmdlRICaptureTaskGrpBegin and
/// aclmdlRICaptureTaskUpdateBegin.
class TaskGroup {
 public:
  using Entries = std::vector<Recording::Entry>;

  /// The tasks that are captured from the stream between these two calls form a group.
  static void begin(c10::Stream stream);
  static std::shared_ptr<TaskGroup> end(c10::Stream stream);

  /// The tasks that the stream is given between these two calls do not run. They replace the
  /// group's, when the stream gets to the update.
  static void begin_update(c10::Stream stream, std::shared_ptr<TaskGroup> group);
  static void end_update(c10::Stream stream);

  /// Whether any update is open. Cheap.
  static bool any_update() noexcept;
  static bool is_updating(c10::Stream stream);
  /// Takes the task, and returns true, if an update is open on the stream.
  static bool add_to_update(c10::Stream stream, const Task& task);
  /// Throws if an update is open on the stream.
  static void refuse_in_update(c10::Stream stream, std::string_view what);

  explicit TaskGroup(c10::Stream stream);
  TaskGroup(const TaskGroup&) = delete;
  TaskGroup& operator=(const TaskGroup&) = delete;
  ~TaskGroup();

  /// Counts one more captured task, and returns its place in the group.
  std::size_t add_task() { return size_++; }
  /// The tasks of the latest update, or null if there has been none.
  std::shared_ptr<const Entries> replacement() const;
  /// An update writes the group and a replay reads it, so the two race unless they are ordered.
  check::Access access(bool write) const;

 private:
  std::size_t size_ = 0;
  /// Guarded by the lock.
  std::shared_ptr<const Entries> replacement_;
};

}  // namespace foothill::runtime
