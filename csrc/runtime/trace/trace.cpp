#include "runtime/trace/trace.h"

#include <ATen/record_function.h>
#include <c10/util/ApproximateClock.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <utility>

#include "runtime/base/immortal.h"
#include "runtime/base/lock.h"

namespace foothill::runtime::trace {
namespace {

struct Session {
  /// As built, it keeps no note.
  Domains domains;
  Trace trace;
  /// By id, the place of each open range among the notes.
  std::map<std::int64_t, std::size_t> open;
  /// By thread and domain, the ids of the pushed ranges.
  std::map<std::pair<std::uint64_t, std::string>, std::vector<std::int64_t>> pushed;
};

/// Written under the runtime's lock, which also guards the session.
std::atomic<bool> running = false;
// Neither restarts, so that a number from one trace means nothing in the next.
std::atomic<std::uint64_t> last_task = 0;
std::int64_t last_range = 0;

Session& session() {
  static auto& only = immortal<Session>();
  return only;
}

std::uint64_t this_thread() {
  return at::RecordFunction::currentThreadId();
}

/// Returns whether the note is kept.
bool add(Note note) {
  const auto& [listed, keep_listed] = session().domains;
  const bool kept = (std::ranges::count(listed, note.domain) > 0) == keep_listed;
  if (kept) {
    session().trace.notes.push_back(
        {.note = std::move(note), .thread = this_thread(), .start = c10::getTime(), .end = {}});
  }
  return kept;
}

void run_and_time(c10::Stream stream, const char* name, c10::function_ref<void()> task) {
  const std::uint64_t number = ++last_task;
  // See Note [Task markers].
  RECORD_FUNCTION(kTaskMarker + std::to_string(number), c10::ArrayRef<const c10::IValue>{});
  const at::DisableRecordFunctionGuard hide_inner_ops;
  const std::int64_t start = c10::getTime();
  task();
  const std::int64_t end = c10::getTime();
  const Lock lock;
  if (running) {
    session().trace.tasks.push_back(
        {.number = number, .name = name, .stream = stream, .start = start, .end = end});
  }
}

}  // namespace

bool start(Domains domains) {
  const Lock lock;
  if (running.exchange(true)) {
    return false;
  }
  session().domains = std::move(domains);
  return true;
}

Trace stop() {
  const Lock lock;
  while (!session().open.empty()) {
    end_range(session().open.begin()->first);
  }
  running = false;
  return std::exchange(session(), {}).trace;
}

void run(c10::Stream stream, const char* name, c10::function_ref<void()> task) {
  if (running.load(std::memory_order_relaxed)) [[unlikely]] {
    run_and_time(stream, name, task);
  } else {
    task();
  }
}

void memory_changed(c10::DeviceIndex device, std::size_t allocated, std::size_t reserved) {
  if (!running.load(std::memory_order_relaxed)) [[likely]] {
    return;
  }
  const Lock lock;
  if (running) {
    session().trace.memory.push_back(
        {.device = device, .time = c10::getTime(), .allocated = allocated, .reserved = reserved});
  }
}

void mark(Note note) {
  const Lock lock;
  add(std::move(note));
}

std::int64_t start_range(Note note) {
  const Lock lock;
  if (!add(std::move(note))) {
    return 0;
  }
  session().open[++last_range] = session().trace.notes.size() - 1;
  return last_range;
}

void end_range(std::int64_t id) {
  const Lock lock;
  if (const auto range = session().open.extract(id)) {
    session().trace.notes[range.mapped()].end = c10::getTime();
  }
}

int push_range(Note note) {
  const Lock lock;
  const std::pair key(this_thread(), note.domain);
  const std::int64_t id = start_range(std::move(note));
  if (id == 0) {
    return -1;
  }
  auto& stack = session().pushed[key];
  stack.push_back(id);
  return static_cast<int>(stack.size()) - 1;
}

int pop_range(const std::string& domain) {
  const Lock lock;
  const auto found = session().pushed.find({this_thread(), domain});
  if (found == session().pushed.end() || found->second.empty()) {
    return -1;
  }
  auto& stack = found->second;
  end_range(stack.back());
  stack.pop_back();
  return static_cast<int>(stack.size());
}

}  // namespace foothill::runtime::trace
