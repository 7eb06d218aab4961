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
void define_for_note(py::module_& module, const std::string& name,
                     Result (*function)(trace::Note)) {
  define(module, name.c_str(),
         [function](const std::string& message, c10::StreamId id, int device, int device_type,
                    const std::string& domain) {
           const auto stream = c10::Stream::unpack3(id, static_cast<c10::DeviceIndex>(device),
                                                    static_cast<c10::DeviceType>(device_type));
           return function({.message = message, .domain = domain, .stream = stream});
         });
  define(module, (name + "_on_host").c_str(),
         [function](const std::string& message, const std::string& domain) {
           return function({.message = message, .domain = domain, .stream = std::nullopt});
         });
}

}  // namespace

void bind_trace(py::module_& module) {
  module.attr("TASK_MARKER") = trace::kTaskMarker;
  define(module, "start_trace", [](std::vector<std::string> domains, bool keep_listed) {
    return trace::start({.listed = std::move(domains), .keep_listed = keep_listed});
  });
  define(module, "stop_trace", &stop_trace);

  // These have the vendor's names and arguments, so that a mock written for torch_npu fits.
  py::module_ mstx = module.def_submodule("_mstx");
  define_for_note(mstx, "_mark", &trace::mark);
  define_for_note(mstx, "_range_start", &trace::start_range);
  define_for_note(mstx, "_range_push", &trace::push_range);
  define(mstx, "_range_end",
         [](std::int64_t id, const std::string& /*domain*/) { trace::end_range(id); });
  define(mstx, "_range_pop", &trace::pop_range);
}

}  // namespace foothill::bindings
