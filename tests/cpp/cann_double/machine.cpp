#include "machine.h"

#include <mutex>
#include <utility>

#include "control.h"
#include "environment.h"

namespace cann_double {
namespace {

struct Control {
  std::mutex mutex;
  std::string calls;
  std::string function_to_fail;
  int calls_to_skip = 0;
  int failure = 0;
  std::string failed;
};

// Neither this nor the machine is ever destroyed, since a program may call in while it exits.
Control& control() {
  static Control* const only = std::make_unique<Control>().release();
  return *only;
}

std::string& error_message() {
  thread_local std::string message;
  return message;
}

const char* kept(std::string& place, std::string text) {
  place = std::move(text);
  return place.c_str();
}

}  // namespace

int serve(const char* function, const std::function<void()>& work) {
  Control& state = control();
  const std::scoped_lock lock(state.mutex);
  log_call(function);
  state.calls.append(state.calls.empty() ? "" : " ").append(function);
  try {
    const bool counts = state.function_to_fail.empty() || state.function_to_fail == function;
    if (state.failure != 0 && counts && state.calls_to_skip-- == 0) {
      state.failed = function;
      throw Refusal(std::exchange(state.failure, 0), "the double failed this call on demand");
    }
    work();
    return 0;
  } catch (const Refusal& refusal) {
    // Messages that nobody fetches pile up.
    error_message().append("E99999: ").append(refusal.what()).append(".");
    return refusal.status;
  }
}

void locked(const std::function<void()>& work) {
  const std::scoped_lock lock(control().mutex);
  work();
}

Machine& machine() {
  static Machine* const only = std::make_unique<Machine>().release();
  return *only;
}

const void*& thread_context() {
  thread_local const void* context = nullptr;
  return context;
}

void Stream::run_until(std::size_t count) {
  while (done < count) {
    const std::function<void()> task = std::move(tasks.front());
    tasks.pop_front();
    ++done;
    try {
      task();
    } catch (const Refusal& refusal) {
      fault = fault.value_or(Refusal(ACL_ERROR_RT_VECTOR_CORE_EXCEPTION, refusal.what()));
    }
  }
}

void Stream::finish() {
  run_until(end());
  if (const std::optional<Refusal> found = std::exchange(fault, std::nullopt)) {
    throw Refusal(found->status, found->what());
  }
}

Context& Machine::context() const {
  require(initialized, ACL_ERROR_UNINITIALIZE, "aclInit has not been called");
  require(objects.contains(thread_context()), ACL_ERROR_RT_CONTEXT_NULL,
          "this thread has no context");
  return *find<Context>(thread_context());
}

std::shared_ptr<Stream> Machine::own_stream(const void* handle) const {
  auto stream = find<Stream>(handle);
  require(stream->card == context().card, ACL_ERROR_RT_STREAM_CONTEXT,
          "the stream is not in the current context");
  return stream;
}

std::pair<const std::byte* const, Allocation>* Machine::holding(const void* data,
                                                                std::size_t bytes) {
  const auto* const first = static_cast<const std::byte*>(data);
  auto after = allocations.upper_bound(first);
  if (after == allocations.begin()) {
    return nullptr;
  }
  auto& entry = *--after;
  return first + bytes <= entry.first + entry.second.size ? &entry : nullptr;
}

std::byte* Machine::behind(int card, const void* data, std::size_t bytes) {
  auto* const entry = holding(data, bytes);
  require(entry != nullptr && entry->second.card == card, ACL_ERROR_RT_PARAM_INVALID,
          "the address is not in the memory of this card");
  return entry->second.contents.data() + (static_cast<const std::byte*>(data) - entry->first);
}

extern "C" {

const char* aclGetRecentErrMsg() {
  thread_local std::string last;
  return error_message().empty() ? nullptr : kept(last, std::exchange(error_message(), {}));
}

void double_fail(const char* function, int skipped, int status) {
  const std::scoped_lock lock(control().mutex);
  control().function_to_fail = function == nullptr ? "" : function;
  control().calls_to_skip = skipped;
  control().failure = status;
  control().failed.clear();
}

const char* double_failed() {
  thread_local std::string last;
  const std::scoped_lock lock(control().mutex);
  return kept(last, control().failed);
}

const char* double_calls() {
  thread_local std::string last;
  const std::scoped_lock lock(control().mutex);
  return kept(last, std::exchange(control().calls, {}));
}

const char* double_live() {
  thread_local std::string last;
  const std::scoped_lock lock(control().mutex);
  std::map<std::string, int> counts;
  if (machine().initialized) {
    counts["init"] = 1;
  }
  for (const auto& [handle, object] : machine().objects) {
    ++counts[object->kind];
  }
  for (const auto& [address, allocation] : machine().allocations) {
    ++counts[allocation.card ? "memory" : "pinned"];
  }
  last.clear();
  for (const auto& [kind, count] : counts) {
    last.append(last.empty() ? "" : " ").append(kind).append("=").append(std::to_string(count));
  }
  return last.c_str();
}

const char* double_levels() {
  thread_local std::string last;
  const std::scoped_lock lock(control().mutex);
  return kept(last, machine().levels_when_planned);
}
}

}  // namespace cann_double
