// The device's side of a profile, and mstx.

#include "runtime/trace/trace.h"

#include "bindings/bindings.h"

namespace foothill::bindings {
namespace {

namespace py = pybind11;
namespace trace = runtime::trace;

py::tuple stop_trace() {
  const trace::Trace done = trace::stop();
  py::list tasks;
  for (const auto& [number, name, stream, start, end] : done.tasks) {
    tasks.append(py::make_tuple(number, name, static_cast<int>(stream.device_index()), stream.id(),
                                start, end));
  }
  py::list notes;
  for (const auto& [note, thread, start, end] : done.notes) {
    const auto device =
        note.stream ? std::optional<int>(note.stream->device_index()) : std::nullopt;
    const auto stream = note.stream ? std::optional(note.stream->id()) : std::nullopt;
    notes.append(py::make_tuple(note.message, note.domain, device, stream, thread, start, end));
  }
  py::list memory;
  for (const auto& [device, time, allocated, reserved] : done.memory) {
    memory.append(py::make_tuple(static_cast<int>(device), time, allocated, reserved));
  }
  return py::make_tuple(tasks, notes, memory);
}

template <typename Result>
void define_for_note(py::module_& module, const char* name, Result (*function)(trace::Note)) {
  define(module, name,
         [function](const std::string& message, std::optional<c10::Stream> stream,
                    const std::string& domain) {
           return function({.message = message, .domain = domain, .stream = stream});
         });
}

}  // namespace

void bind_trace(py::module_& module) {
  module.attr("TASK_MARKER") = trace::kTaskMarker;
  define(module, "start_trace", [](std::vector<std::string> domains, bool keep_listed) {
    return trace::start({.listed = std::move(domains), .keep_listed = keep_listed});
  });
  define(module, "stop_trace", &stop_trace);

  define_for_note(module, "trace_mark", &trace::mark);
  define_for_note(module, "trace_start_range", &trace::start_range);
  define_for_note(module, "trace_push_range", &trace::push_range);
  define(module, "trace_end_range", &trace::end_range);
  define(module, "trace_pop_range", &trace::pop_range);
}

}  // namespace foothill::bindings
