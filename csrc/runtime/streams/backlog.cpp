#include "runtime/streams/backlog.h"

#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <exception>
#include <list>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "runtime/base/context.h"
#include "runtime/base/immortal.h"
#include "runtime/base/lock.h"
#include "runtime/races/finding.h"
#include "runtime/races/tracker.h"

namespace foothill::runtime::backlog {
namespace {

/// One item of a queue. Exactly one of the first three is set.
struct Step {
  std::function<void()> work = nullptr;
  SignalPtr awaited = nullptr;
  SignalPtr to_set = nullptr;
  /// For a wait: the line that asked for it.
  Site site = Site::kUnknown;
  /// For a wait whose signal is set: whether the thread has given up waiting for its jobs.
  bool awaits_jobs = false;
};

/// A stream's queue. It exists for as long as it has a step that waits or runs.
struct Queue {
  c10::Stream stream;
  std::deque<Step> steps;
  /// The thread that has taken a step off the queue and is running it.
  std::optional<std::thread::id> runner;
};

/// In the order in which the streams blocked, so that every run drains them alike.
std::list<Queue>& queues() {
  static auto& instance = immortal<std::list<Queue>>();
  return instance;
}

/// The first error of the helper's work that has not been raised. The lock guards it.
std::exception_ptr& unraised() {
  static auto& instance = immortal<std::exception_ptr>();
  return instance;
}

constexpr std::chrono::milliseconds kPause(1);

std::atomic<bool> any_queue = false;
std::atomic<bool> has_helper = false;
std::atomic<bool> is_exiting = false;
std::atomic<bool> wait_was_cut_short = false;
thread_local bool on_helper = false;
constexpr std::chrono::milliseconds kDefaultPatience = std::chrono::minutes(1);
std::atomic<std::chrono::milliseconds> patience = kDefaultPatience;

/// The caller holds the lock.
Queue* find_queue(c10::Stream stream) {
  const auto found = std::ranges::find(queues(), stream, &Queue::stream);
  return found == queues().end() ? nullptr : &*found;
}

/// The caller holds the lock.
bool can_advance(const Queue& queue) {
  if (queue.runner) {
    return false;
  }
  const Step& step = queue.steps.front();
  return !step.awaited || (step.awaited->point &&
                           (!step.awaits_jobs || in_flight::is_done(step.awaited->point->jobs)));
}

/// The caller holds the lock.
bool is_behind_jobs(const Queue& queue) {
  return !queue.steps.empty() && queue.steps.front().awaits_jobs;
}

/// The jobs that block a stream. The caller holds the lock.
std::set<std::shared_ptr<in_flight::Job>> blocking_jobs() {
  std::set<std::shared_ptr<in_flight::Job>> jobs;
  for (const Queue& queue : queues()) {
    if (is_behind_jobs(queue)) {
      const Signal& signal = *queue.steps.front().awaited;
      const auto own = in_flight::unfinished(signal.point ? signal.point->jobs : nullptr);
      jobs.insert(own.begin(), own.end());
    }
  }
  return jobs;
}

/// Whether a step runs on another thread, or is about to. The caller holds the lock.
bool is_moving() {
  return std::ranges::any_of(queues(), [](const Queue& queue) {
    return queue.runner ? *queue.runner != std::this_thread::get_id() : can_advance(queue);
  });
}

Step wait_step_for_jobs(Signal::Point point) {
  return {.awaited = std::make_shared<Signal>(Signal{.point = std::move(point), .external = {}}),
          .awaits_jobs = true};
}

void run_step(Queue& queue, const Step& step, const std::optional<Signal::Point>& awaited) {
  if (awaited) {
    if (!(on_helper ? in_flight::is_done(awaited->jobs) : in_flight::wait_a_while(awaited->jobs))) {
      const Lock lock;
      queue.steps.push_front(wait_step_for_jobs(*awaited));
      return;
    }
    races::stream_waits(queue.stream, awaited->clock);
    in_flight::raise_failure(awaited->jobs);
  } else if (step.to_set) {
    const Lock lock;
    step.to_set->point = {.clock = races::end_of(queue.stream),
                          .jobs = in_flight::end_of(queue.stream)};
  } else {
    step.work();
  }
}

/// Runs one step that is ready, and returns false if there is none. An error does not stop the
/// steps behind it, which the host may be waiting for: the first is kept in `failure`.
bool advance(std::exception_ptr& failure) {
  Step step;  // Before the lock, since it may hold tensors.
  std::optional<Signal::Point> awaited;
  std::list<Queue>::iterator queue;
  {
    const Lock lock;
    queue = std::ranges::find_if(queues(), can_advance);
    if (queue == queues().end()) {
      return false;
    }
    step = std::move(queue->steps.front());
    queue->steps.pop_front();
    queue->runner = std::this_thread::get_id();
    if (step.awaited) {
      awaited = step.awaited->external ? std::exchange(step.awaited->point, std::nullopt)
                                       : step.awaited->point;
    }
  }
  try {
    run_step(*queue, step, awaited);
  } catch (...) {
    failure = failure ? failure : std::current_exception();
  }
  const Lock lock;
  if (on_helper && !unraised()) {  // Before the host can see that its wait is over.
    std::swap(unraised(), failure);
  }
  queue->runner.reset();
  if (queue->steps.empty()) {
    queues().erase(queue);
    any_queue = !queues().empty() || unraised();
  }
  return true;
}

/// The helper's life.
void run_behind_jobs() {
  on_helper = true;
  while (true) {
    if (std::exception_ptr dropped; !is_exiting && advance(dropped)) {
      continue;
    }
    std::this_thread::sleep_for(kPause);
    const Lock lock;
    if (is_exiting || std::ranges::none_of(queues(), is_behind_jobs)) {
      has_helper = false;
      return;
    }
  }
}

void raise_helpers_error() {
  std::exception_ptr failure;
  if (!on_helper) {
    const Lock lock;
    std::swap(failure, unraised());
    any_queue = !queues().empty();
  }
  if (failure) {
    std::rethrow_exception(failure);
  }
}

void enqueue(c10::Stream stream, Step step) {
  {
    const Lock lock;
    Queue* queue = find_queue(stream);
    if (queue == nullptr) {
      queue = &queues().emplace_back(Queue{.stream = stream, .steps = {}, .runner = std::nullopt});
      any_queue = true;
    }
    queue->steps.push_back(std::move(step));
  }
  std::exception_ptr failure;
  while (advance(failure)) {
  }
  if (const Lock lock;
      std::ranges::any_of(queues(), is_behind_jobs) && !has_helper.exchange(true)) {
    std::thread(run_behind_jobs).detach();
  }
  if (failure) {
    std::rethrow_exception(failure);
  }
}

/// A line for each stream that waits for an external event.
std::string describe_waits() {
  struct Wait {
    c10::Stream stream;
    Site created;
    Site waited;
  };
  std::vector<Wait> waits;
  {
    const Lock lock;
    for (const Queue& queue : queues()) {
      const SignalPtr& signal = queue.runner ? nullptr : queue.steps.front().awaited;
      if (signal && signal->external) {
        waits.push_back({queue.stream, *signal->external, queue.steps.front().site});
      }
    }
  }
  std::string text;
  for (const auto& [stream, created, waited] : waits) {
    text += c10::str("  stream ", stream.id(), " of ", stream.device(), " waits since ",
                     where(waited), " for the ExternalEvent created at ", where(created), '\n');
  }
  return text;
}

/// `is_done` is called under the lock.
void wait_until(c10::function_ref<bool()> is_done) {
  std::chrono::milliseconds idle{};
  wait_was_cut_short = true;
  while (true) {
    bool busy = false;
    std::set<std::shared_ptr<in_flight::Job>> jobs;
    {
      const Lock lock;
      if (is_done()) {
        break;
      }
      jobs = blocking_jobs();
      busy = (has_helper && !on_helper) || is_moving();
    }
    initialize();  // Throws in a forked child, where the wait would never end.
    if (jobs.size() == 1) {
      (*jobs.begin())->wait();  // Which looks for a deadlock.
    }
    idle = busy ? std::chrono::milliseconds() : idle + kPause;
    if (!busy && (idle > patience.load() || !interpreter().has_other_threads())) {
      {
        const Lock lock;
        if (is_done()) {  // The other thread has done its part, and ended.
          break;
        }
      }
      TORCH_CHECK(false, "foothill: the host waits for an event that nobody records.\n",
                  describe_waits(),
                  "A card would hang here. Record the event on another stream first. For a graph "
                  "that was captured with auto_dispatch_capture=True, call update() once for each "
                  "replay().");
    }
    interpreter().block([&] { std::this_thread::sleep_for(kPause); });
    interpreter().check_signals();
  }
  wait_was_cut_short = false;
}

}  // namespace

bool any() noexcept {
  return any_queue;
}

bool is_blocked(c10::Stream stream) {
  if (!any()) {
    return false;
  }
  const Lock lock;
  const Queue* queue = find_queue(stream);
  return queue != nullptr && queue->runner != std::this_thread::get_id();
}

void add(c10::Stream stream, std::function<void()> work) {
  enqueue(stream, {.work = std::move(work)});
}

void add_wait(c10::Stream stream, SignalPtr signal) {
  enqueue(stream, {.awaited = std::move(signal), .site = interpreter().current_site()});
}

void add_wait_for_jobs(c10::Stream stream, Signal::Point point) {
  enqueue(stream, wait_step_for_jobs(std::move(point)));
}

void add_signal(c10::Stream stream, SignalPtr signal) {
  enqueue(stream, {.to_set = std::move(signal)});
}

SignalPtr signal_at_end_of(c10::Stream stream) {
  if (!any()) {
    return nullptr;
  }
  const Lock lock;
  if (!is_blocked(stream)) {
    return nullptr;
  }
  return find_queue(stream)->steps.emplace_back(Step{.to_set = std::make_shared<Signal>()}).to_set;
}

void wait_for(c10::Stream stream) {
  if (any()) {
    wait_until([&] { return !is_blocked(stream); });
    raise_helpers_error();
  }
}

void wait_for(const Signal& signal) {
  wait_until([&] { return signal.point.has_value(); });
  raise_helpers_error();
}

void wait_for_jobs() {
  if (has_helper && !wait_was_cut_short && !in_bad_fork()) {
    wait_until([] { return !has_helper; });
  }
}

bool can_move_without(const in_flight::Job& job) {
  const Lock lock;
  return is_moving() ||
         std::ranges::any_of(blocking_jobs(), [&](const auto& each) { return each.get() != &job; });
}

bool is_helper() noexcept {
  return on_helper;
}

void set_timeout(std::chrono::milliseconds timeout) {
  patience = timeout;
}

void check_at_exit() {
  if (any() && !in_bad_fork()) {
    {
      const auto stop_helper = c10::make_scope_exit([] { is_exiting = true; });
      wait_for_jobs();
    }
    raise_helpers_error();
    const std::string waits = describe_waits();
    TORCH_CHECK(waits.empty(), "foothill: the program ends with work that never ran, behind an ",
                "event that nobody recorded.\n", waits);
  }
}

}  // namespace foothill::runtime::backlog
