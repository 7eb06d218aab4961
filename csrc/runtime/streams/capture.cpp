#include "runtime/streams/capture.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "runtime/base/immortal.h"
#include "runtime/base/lock.h"
#include "runtime/races/tracker.h"
#include "runtime/streams/task_group.h"

namespace foothill::runtime {
namespace {

std::vector<std::shared_ptr<Capture>>& active() {
  static auto& instance = immortal<std::vector<std::shared_ptr<Capture>>>();
  return instance;
}

std::atomic<bool> any_active = false;

[[noreturn]] void throw_not_allowed(std::string_view what) {
  TORCH_CHECK(false, "foothill: ", what,
              " is not allowed during a graph capture, error code is 107027. Captured work has not "
              "run, so the host can neither wait for it nor see its values. Move this out of the "
              "capture.");
}

}  // namespace

Recording::Entry record_task(c10::Stream stream, const Task& task) {
  Accesses accesses(task.accesses.begin(), task.accesses.end());
  NodePtr node = task.record(accesses);
  TORCH_CHECK(node, "foothill: another thread began to capture or to block stream ", stream.id(),
              " during ", task.name);
  return {.name = task.name,
          .stream = stream,
          .site = races::current_site(),
          .clock = {},
          .accesses = std::move(accesses),
          .node = std::move(node)};
}

std::shared_ptr<Capture> Capture::begin(c10::Stream origin, bool any_thread) {
  TORCH_CHECK(origin.id() != 0,
              "NPU graphs must be captured on a non-default stream. `with torch.npu.graph(...)` "
              "switches to one. They can be replayed on any.");
  const Lock lock;
  TORCH_CHECK(!of(origin), "foothill: stream ", origin.id(),
              " is already being captured, error code is 107027");
  any_active = true;
  return active().emplace_back(std::make_shared<Capture>(origin, any_thread));
}

std::shared_ptr<Capture> Capture::of(c10::Stream stream) {
  if (!any_active) {
    return nullptr;
  }
  const Lock lock;
  const auto found = std::ranges::find_if(active(), [stream](const auto& capture) {
    return std::ranges::count(capture->timeline_.streams, stream) != 0;
  });
  return found == active().end() ? nullptr : *found;
}

bool Capture::any() noexcept {
  return any_active;
}

void Capture::refuse(c10::Stream stream, std::string_view what) {
  if (const auto capture = of(stream)) {
    capture->invalidate(what);
  }
  TaskGroup::refuse_in_update(stream, what);
}

void Capture::refuse_stream_synchronization(c10::Stream stream, std::string_view what) {
  if (of(stream)) {
    throw_not_allowed(what);
  }
  TaskGroup::refuse_in_update(stream, what);
}

void Capture::refuse_device_synchronization(c10::DeviceIndex device) {
  const Lock lock;
  for (const auto& capture : active()) {
    if (capture->origin_.device_index() == device &&
        (capture->any_thread_ || capture->thread_ == std::this_thread::get_id())) {
      capture->invalidate("synchronising the device");
    }
  }
}

void Capture::invalidate(std::string_view what) {
  const Lock lock;
  if (invalidated_by_.empty()) {
    invalidated_by_ = what;
  }
  throw_not_allowed(what);
}

Capture::Capture(c10::Stream origin, bool any_thread) : origin_(origin), any_thread_(any_thread) {
  timeline_.index(origin);
}

void Capture::add(c10::Stream stream, const Task& task) {
  append(record_task(stream, task));
}

void Capture::add_barrier(c10::Stream stream, const char* name, NodePtr node) {
  append({.name = name,
          .stream = stream,
          .site = races::current_site(),
          .clock = {},
          .accesses = {},
          .node = std::move(node),
          .is_barrier = true});
}

void Capture::append(Recording::Entry entry) {
  races::check_task(timeline_, entry.stream, entry.name, entry.site, entry.accesses);
  const Lock lock;
  if (open_group_ && !entry.is_barrier) {
    TORCH_CHECK(entry.stream == group_stream_, "foothill: ", entry.name, " was given to stream ",
                entry.stream.id(),
                " while another stream of the capture records a task group, error code is 107034");
    entry.group = open_group_;
    entry.place_in_group = open_group_->add_task();
  }
  entry.clock = end_of(entry.stream);
  recording_.entries.push_back(std::move(entry));
}

void Capture::begin_group(c10::Stream stream, std::shared_ptr<TaskGroup> group) {
  const Lock lock;
  TORCH_CHECK(!open_group_,
              "foothill: a task group is already open, error code is 107033. Call "
              "graph_task_group_end first.");
  open_group_ = std::move(group);
  group_stream_ = stream;
}

std::shared_ptr<TaskGroup> Capture::end_group(c10::Stream stream) {
  const Lock lock;
  TORCH_CHECK(open_group_ && stream == group_stream_, "foothill: no task group is open on stream ",
              stream.id(), ", error code is 107033. Call graph_task_group_begin first.");
  return std::exchange(open_group_, nullptr);
}

void Capture::add_prologue(std::function<void()> prologue) {
  const Lock lock;
  recording_.prologues.push_back(std::move(prologue));
}

check::Clock Capture::end_of(c10::Stream stream) {
  const Lock lock;
  return timeline_.checker.end_of(timeline_.index(stream));
}

void Capture::stream_waits(c10::Stream stream, const check::Clock& point) {
  const Lock lock;
  const auto current = of(stream);
  TORCH_CHECK(!current || current.get() == this,
              "foothill: a stream of one capture cannot wait for an event of another, error code "
              "is 107024");
  timeline_.checker.stream_waits(timeline_.index(stream), point);
  if (!current) {
    // The fork is work of its own, so the stream has to be joined even if it is given no other.
    timeline_.checker.begin_task(timeline_.index(stream));
  }
}

Recording Capture::end() {
  // Before the lock, so that a discarded recording drops its tensors outside it.
  Recording recording;
  const Lock lock;
  recording = std::move(recording_);
  recording.streams = timeline_.streams;
  abandon();
  TORCH_CHECK(invalidated_by_.empty(), "foothill: the capture was invalidated by ", invalidated_by_,
              ", error code is 507903");
  TORCH_CHECK(!open_group_,
              "foothill: the capture ends inside a task group, error code is 107033. Call "
              "graph_task_group_end first.");
  const check::Clock joined = end_of(origin_);
  for (const c10::Stream stream : timeline_.streams) {
    TORCH_CHECK(joined.covers(end_of(stream)), "foothill: stream ", stream.id(),
                " was forked from the capture and not joined again, error code is 107025. Before "
                "the capture ends, call <stream ",
                origin_.id(), ">.wait_stream(<stream ", stream.id(), ">).");
  }
  return recording;
}

void Capture::abandon() noexcept {
  const Lock lock;
  std::erase_if(active(), [this](const auto& capture) { return capture.get() == this; });
  any_active = !active().empty();
}

bool Capture::is_active() const {
  return of(origin_).get() == this;
}

}  // namespace foothill::runtime
