#include "runtime/streams/submit.h"

#include <c10/core/AutogradState.h>
#include <c10/core/InferenceMode.h>

#include <atomic>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <string_view>

#include "runtime/base/context.h"
#include "runtime/findings/hazards.h"
#include "runtime/races/policy.h"
#include "runtime/races/tracker.h"
#include "runtime/streams/backlog.h"
#include "runtime/streams/capture.h"
#include "runtime/streams/in_flight.h"
#include "runtime/streams/stream.h"
#include "runtime/streams/task_group.h"
#include "runtime/trace/trace.h"

namespace foothill::runtime {
namespace {

std::atomic<std::uint64_t> submitted_tasks = 0;

/// See Note [A blocked stream].
void queue_task(c10::Stream stream, const Task& task) {
  const auto entry = std::make_shared<const Recording::Entry>(record_task(stream, task));
  backlog::add(stream, [entry] {
    const auto run = [&](Accesses& revealed) {
      entry->node->add_indexed_accesses(revealed);
      entry->node->run(entry->stream);
    };
    run_task(entry->stream,
             {.name = entry->name, .accesses = entry->accesses, .run = run, .record = {}},
             entry->site);
  });
}

/// Returns false if the task has to run now.
bool defer(c10::Stream stream, const Task& task) {
  if (const auto capture = Capture::of(stream)) {
    capture->add(stream, task);
  } else if (!TaskGroup::add_to_update(stream, task)) {
    if (backlog::is_blocked(stream)) {
      queue_task(stream, task);
      return true;  // It counts when it runs.
    }
    return false;
  }
  submitted_tasks.fetch_add(1, std::memory_order_relaxed);
  return true;
}

}  // namespace

std::uint64_t task_count() {
  return submitted_tasks.load(std::memory_order_relaxed);
}

void submit(c10::Stream stream, const Task& task) {
  initialize();
  adopt_thread();
  if (stream.device_index() == 0) {
    hazards::note_use_of_current_card(task.name);
  }
  if (!any_is_deferred() || !defer(stream, task)) [[likely]] {
    run_task(stream, task, task.site);
  }
}

void run_task(c10::Stream stream, const Task& task, check::Site site) {
  submitted_tasks.fetch_add(1, std::memory_order_relaxed);
  {
    // Threads that share a stream take turns, as their kernels would on a card.
    const auto turn = take_turn(stream);
    if (const in_flight::Mark jobs = task.starts_job ? nullptr : in_flight::end_of(stream)) {
      in_flight::wait(jobs);
      in_flight::raise_failure(jobs);
    }
    const check::Record record = races::begin_task(stream, task.name, task.accesses, site);
    Accesses revealed;
    trace::run(stream, task.name, [&] { task.run(revealed); });
    races::continue_task(stream, record, revealed);
  }
  if (launches_block()) {
    synchronize(stream);
  }
}

bool is_deferred(c10::Stream stream) {
  return Capture::of(stream) || TaskGroup::is_updating(stream) || backlog::is_blocked(stream);
}

bool any_is_deferred() noexcept {
  return Capture::any() || TaskGroup::any_update() || backlog::any();
}

bool wants_accesses() {
  return races::mode() != races::Mode::kOff || Capture::any() || TaskGroup::any_update();
}

bool launches_block() {
  static const bool blocking = [] {
    const char* set = std::getenv("ASCEND_LAUNCH_BLOCKING");
    const std::string_view value = set == nullptr ? "" : set;
    TORCH_CHECK(value.empty() || value == "0" || value == "1",
                "ASCEND_LAUNCH_BLOCKING should be 0 or 1, but it is '", value, "'.");
    return value == "1";
  }();
  return blocking;
}

void adopt_thread() {
  thread_local bool adopted = false;
  // Leaving inference mode restores the autograd state that the thread had before.
  if (!adopted && !c10::InferenceMode::is_enabled()) {
    adopted = true;
    c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
  }
}

}  // namespace foothill::runtime
