#include "runtime/streams/task_group.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <unordered_map>
#include <utility>

#include "runtime/base/immortal.h"
#include "runtime/base/lock.h"
#include "runtime/races/tracker.h"
#include "runtime/streams/stream.h"
#include "runtime/streams/submit.h"

namespace foothill::runtime {
namespace {

struct Update {
  std::shared_ptr<TaskGroup> group;
  TaskGroup::Entries entries;
};

std::unordered_map<c10::Stream, Update>& open_updates() {
  static auto& instance = immortal<std::unordered_map<c10::Stream, Update>>();
  return instance;
}

std::atomic<bool> any_open_update = false;

std::shared_ptr<Capture> capture_for_group(c10::Stream stream) {
  std::shared_ptr<Capture> capture = Capture::of(stream);
  TORCH_CHECK(capture, "foothill: a task group is part of a capture, but stream ", stream.id(),
              " is not being captured.");
  return capture;
}

}  // namespace

void TaskGroup::begin(c10::Stream stream) {
  capture_for_group(stream)->begin_group(stream, std::make_shared<TaskGroup>(stream));
}

std::shared_ptr<TaskGroup> TaskGroup::end(c10::Stream stream) {
  return capture_for_group(stream)->end_group(stream);
}

void TaskGroup::begin_update(c10::Stream stream, std::shared_ptr<TaskGroup> group) {
  handle(stream);  // Refuses a stream that is not ours.
  TORCH_CHECK_TYPE(group, "foothill: expected a handle from graph_task_group_end, but got None");
  TORCH_CHECK(!Capture::of(stream), "foothill: a task group cannot be updated on stream ",
              stream.id(), ", which is being captured.");
  const Lock lock;
  const auto conflicts = [&](const auto& open) {
    return open.first == stream || open.second.group == group;
  };
  TORCH_CHECK(std::ranges::none_of(open_updates(), conflicts),
              "foothill: an update is already open on this stream or for this task group, error "
              "code is 107033. Call graph_task_update_end first.");
  open_updates().emplace(stream, Update{.group = std::move(group), .entries = {}});
  any_open_update = true;
}

void TaskGroup::end_update(c10::Stream stream) {
  Update update;  // Before the lock, since it holds tensors.
  {
    const Lock lock;
    auto open = open_updates().extract(stream);
    TORCH_CHECK(!open.empty(), "foothill: no update is open on stream ", stream.id(),
                ", error code is 107033. Call graph_task_update_begin first.");
    update = std::move(open.mapped());
    any_open_update = !open_updates().empty();
  }
  TORCH_CHECK(update.entries.size() == update.group->size_,
              "foothill: an update must have as many tasks as its task group, which has ",
              update.group->size_, ", but stream ", stream.id(), " was given ",
              update.entries.size(), ". Is it the current stream?");
  const auto apply = [group = update.group, entries = std::make_shared<const Entries>(
                                                std::move(update.entries))](c10::Stream /*on*/) {
    std::shared_ptr<const Entries> previous;
    const Lock lock;
    previous = std::exchange(group->replacement_, entries);
  };
  submit(stream, {.name = "task group update",
                  .accesses = std::array{update.group->access(/*write=*/true)},
                  .run = [&](Accesses& /*revealed*/) { apply(stream); },
                  .record = [&](Accesses& /*revealed*/) { return make_node(apply); }});
}

bool TaskGroup::any_update() noexcept {
  return any_open_update;
}

bool TaskGroup::is_updating(c10::Stream stream) {
  if (!any_update()) {
    return false;
  }
  const Lock lock;
  return open_updates().contains(stream);
}

bool TaskGroup::add_to_update(c10::Stream stream, const Task& task) {
  if (!is_updating(stream)) {
    return false;
  }
  Recording::Entry entry = record_task(stream, task);
  const Lock lock;
  open_updates().at(stream).entries.push_back(std::move(entry));
  return true;
}

void TaskGroup::refuse_in_update(c10::Stream stream, std::string_view what) {
  TORCH_CHECK(!is_updating(stream), "foothill: ", what,
              " is not allowed between graph_task_update_begin and graph_task_update_end, where "
              "ops do not run.");
}

TaskGroup::TaskGroup(c10::Stream stream) {
  races::allocated(this, stream, races::current_site());
}

TaskGroup::~TaskGroup() {
  races::freed(this);
  races::unmapped(this, 1);
}

std::shared_ptr<const TaskGroup::Entries> TaskGroup::replacement() const {
  const Lock lock;
  return replacement_;
}

check::Access TaskGroup::access(bool write) const {
  return {.bytes = check::Footprint(check::Range::of(this, 1)), .write = write, .block = this};
}

}  // namespace foothill::runtime
