#include "runtime/streams/backlog.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <exception>
#include <list>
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

std::atomic<bool> any_queue = false;
constexpr std::chrono::milliseconds kDefaultPatience = std::chrono::minutes(1);
std::atomic<std::chrono::milliseconds> patience = kDefaultPatience;

/// The caller holds the lock.
Queue* find_queue(c10::Stream stream) {
  const auto found = std::ranges::find(queues(), stream, &Queue::stream);
  return found == queues().end() ? nullptr : &*found;
}

/// The caller holds the lock.
bool can_advance(const Queue& queue) {
  return !queue.runner && (!queue.steps.front().awaited || queue.steps.front().awaited->point);
}

void run_step(c10::Stream stream, const Step& step, const std::optional<Signal::Point>& awaited) {
  if (awaited) {
    in_flight::wait(awaited->jobs);
    races::stream_waits(stream, awaited->clock);
    in_flight::raise_failure(awaited->jobs);
  } else if (step.to_set) {
    const Lock lock;
    step.to_set->point = {.clock = races::end_of(stream), .jobs = in_flight::end_of(stream)};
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
    run_step(queue->stream, step, awaited);
  } catch (...) {
    failure = failure ? failure : std::current_exception();
  }
  const Lock lock;
  queue->runner.reset();
  if (queue->steps.empty()) {
    queues().erase(queue);
    any_queue = !queues().empty();
  }
  return true;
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
                     races::where(waited), " for the ExternalEvent created at ",
                     races::where(created), '\n');
  }
  return text;
}

/// `is_done` is called under the lock.
void wait_until(c10::function_ref<bool()> is_done) {
  constexpr std::chrono::milliseconds kPollInterval(1);
  std::chrono::milliseconds idle{};
  while (true) {
    bool busy = false;
    {
      const Lock lock;
      if (is_done()) {
        return;
      }
      busy = std::ranges::any_of(queues(), [](const Queue& queue) {
        return queue.runner ? *queue.runner != std::this_thread::get_id() : can_advance(queue);
      });
    }
    initialize();  // Throws in a forked child, where the wait would never end.
    idle = busy ? std::chrono::milliseconds() : idle + kPollInterval;
    if (!busy && (idle > patience.load() || !interpreter().has_other_threads())) {
      {
        const Lock lock;
        if (is_done()) {  // The other thread has done its part, and ended.
          return;
        }
      }
      TORCH_CHECK(false, "foothill: the host waits for an event that nobody records.\n",
                  describe_waits(),
                  "A card would hang here. Record the event on another stream first. For a graph "
                  "that was captured with auto_dispatch_capture=True, call update() once for each "
                  "replay().");
    }
    interpreter().block([&] { std::this_thread::sleep_for(kPollInterval); });
    interpreter().check_signals();
  }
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
  }
}

void wait_for(const Signal& signal) {
  wait_until([&] { return signal.point.has_value(); });
}

void set_timeout(std::chrono::milliseconds timeout) {
  patience = timeout;
}

void check_at_exit() {
  if (any() && !in_bad_fork()) {
    const std::string waits = describe_waits();
    TORCH_CHECK(waits.empty(), "foothill: the program ends with work that never ran, behind an ",
                "event that nobody recorded.\n", waits);
  }
}

}  // namespace foothill::runtime::backlog
