#include "runtime/streams/submit.h"

#include <c10/core/AutogradState.h>
#include <c10/core/InferenceMode.h>

#include <atomic>
#include <cstdlib>
#include <mutex>
#include <string_view>

#include "runtime/base/context.h"
#include "runtime/races/policy.h"
#include "runtime/races/tracker.h"
#include "runtime/streams/capture.h"
#include "runtime/streams/in_flight.h"
#include "runtime/streams/stream.h"
#include "runtime/trace/trace.h"

namespace foothill::runtime {
namespace {

std::atomic<std::uint64_t> submitted_tasks = 0;

}  // namespace

std::uint64_t task_count() {
  return submitted_tasks.load(std::memory_order_relaxed);
}

void submit(c10::Stream stream, const Task& task) {
  initialize();
  submitted_tasks.fetch_add(1, std::memory_order_relaxed);
  adopt_thread();
  if (const auto capture = Capture::of(stream)) {
    capture->add(stream, task);
    return;
  }
  {
    // Threads that share a stream take turns, as their kernels would on a card.
    const auto turn = take_turn(stream);
    if (const in_flight::Mark jobs = task.starts_job ? nullptr : in_flight::end_of(stream)) {
      in_flight::wait(jobs);
      in_flight::raise_failure(jobs);
    }
    const check::Record record = races::begin_task(stream, task.name, task.accesses);
    Accesses revealed;
    trace::run(stream, task.name, [&] { task.run(revealed); });
    races::continue_task(stream, record, revealed);
  }
  if (launches_block()) {
    synchronize(stream);
  }
}

bool wants_accesses() {
  return races::mode() != races::Mode::kOff || Capture::any();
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
