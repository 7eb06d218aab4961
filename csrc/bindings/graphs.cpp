// Graphs, their updates, and deterministic levels.

#include <pybind11/chrono.h>

#include <fstream>
#include <memory>
#include <string>

#include "bindings/bindings.h"
#include "runtime/base/context.h"
#include "runtime/graphs/graph.h"
#include "runtime/numerics/determinism.h"
#include "runtime/streams/backlog.h"
#include "runtime/streams/capture.h"
#include "runtime/streams/external_event.h"
#include "runtime/streams/stream.h"
#include "runtime/streams/task_group.h"
#include "torch_adapter/accelerator_graph.h"

namespace foothill::bindings {
namespace {

namespace py = pybind11;
using runtime::ExternalEvent;
using runtime::Graph;
using runtime::TaskGroup;

/// Writes the name and the stream of each node, as JSON.
void debug_dump(const Graph& graph, const std::string& path) {
  using py::literals::operator""_a;
  const auto recording = graph.recording("debug_dump");
  const py::gil_scoped_acquire gil;
  py::list nodes;
  for (const runtime::Recording::Entry& entry : recording->entries) {
    nodes.append(py::dict("name"_a = entry.name, "stream"_a = entry.stream.id()));
  }
  std::ofstream file(path);
  file << py::module_::import("json").attr("dumps")(nodes, "indent"_a = 1).cast<std::string>()
       << '\n'
       << std::flush;
  TORCH_CHECK(file.good(), "foothill: cannot write the graph to ", path);
}

/// Whatever may end a stream's wait runs that stream's queued kernels, so it gives up the GIL.
void bind_updates(py::module_& module) {
  py::class_<ExternalEvent>(module, "ExternalEvent")
      .def(py::init())
      .def("record", torch::wrap_pybind_function_no_gil(&ExternalEvent::record))
      .def("block", torch::wrap_pybind_function_no_gil(&ExternalEvent::block));
  define(module, "set_event_timeout", &runtime::backlog::set_timeout);
  define(module, "check_blocked_streams", &runtime::backlog::check_at_exit);

  // The vendor's names.
  const py::class_<TaskGroup, std::shared_ptr<TaskGroup>> handle(module, "_NPUTaskGroupHandle");
  define(module, "_graph_task_group_begin", &TaskGroup::begin);
  define(module, "_graph_task_group_end", &TaskGroup::end);
  define(module, "_graph_task_update_begin", &TaskGroup::begin_update);
  module.def("_graph_task_update_end", torch::wrap_pybind_function_no_gil(&TaskGroup::end_update));
}

}  // namespace

void install_accelerator_graph() {
  torch_adapter::register_accelerator_graph<Graph>(runtime::kNpu, debug_dump);
}

void bind_graphs(py::module_& module) {
  py::class_<Graph>(module, "Graph")
      .def(py::init())
      .def("capture_begin", torch::wrap_pybind_function_no_gil(&Graph::capture_begin))
      .def("capture_end", torch::wrap_pybind_function_no_gil(&Graph::capture_end))
      .def("replay", torch::wrap_pybind_function_no_gil(&Graph::replay))
      .def("reset", [](Graph& graph) { graph.reset(); })
      .def("pool", torch::wrap_pybind_function([](const Graph& graph) { return graph.pool(); }))
      .def("debug_dump", torch::wrap_pybind_function(&debug_dump));
  define(module, "is_capturing", [] {
    return runtime::Capture::of(runtime::current_stream(runtime::current_device())) != nullptr;
  });
  define(module, "new_pool_id", &runtime::new_pool_id);
  bind_updates(module);

  define(module, "set_deterministic_level", &runtime::set_deterministic_level);
  define(module, "deterministic_level", &runtime::deterministic_level);
  define(module, "enter_deterministic_scope", &runtime::enter_deterministic_scope);
  define(module, "leave_deterministic_scopes", &runtime::leave_deterministic_scopes);
  define(module, "deterministic_scope_depth", &runtime::deterministic_scope_depth);
}

}  // namespace foothill::bindings
