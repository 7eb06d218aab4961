// Who hears of each allocation: PyTorch's profiler, the portability report and the device's trace.

#include "runtime/backend/install.h"
#include "runtime/base/context.h"
#include "runtime/dry/mode.h"
#include "runtime/findings/journal.h"
#include "runtime/memory/allocator.h"
#include "runtime/trace/trace.h"

namespace foothill::runtime {
namespace {

void tell_profiler(const MemoryEvent& event) {
  c10::reportMemoryUsageToProfiler(event.data, event.change, event.allocated, event.reserved,
                                   event.stream.device());
}

void tell_report(const MemoryEvent& event) {
  if (journal::is_for_report() || (dry::is_on() && journal::is_on())) {
    // Not `current_chip()`, which throws in a forked child.
    static const std::size_t capacity = releasing_driver().chip().memory;
    journal::note({.device = event.stream.device_index(),
                   .allocated = event.allocated,
                   .reserved = event.reserved,
                   .capacity = capacity});
  }
}

void tell_trace(const MemoryEvent& event) {
  trace::memory_changed(event.stream.device_index(), event.allocated, event.reserved);
}

}  // namespace

void install_memory_observers() {
  for (const MemoryObserver observer : {tell_profiler, tell_report, tell_trace}) {
    add_observer(observer);
  }
}

}  // namespace foothill::runtime
