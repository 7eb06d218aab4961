#include <pybind11/chrono.h>

#include <utility>

#include "bindings/bindings.h"
#include "distributed/ddp_timer.h"
#include "distributed/process_group.h"
#include "runtime/base/immortal.h"

namespace foothill::bindings {
namespace {

namespace py = pybind11;
using distributed::ProcessGroupHCCL;
using Options = ProcessGroupHCCL::Options;

/// gloo's headers are not in every build of PyTorch, so Python makes the gloo group.
py::object& gloo_connector() {
  static auto& instance = runtime::immortal<py::object>();
  return instance;
}

c10::intrusive_ptr<ProcessGroupHCCL> make_backend(const py::object& store, int rank, int size,
                                                  const Options& options, bool on_host) {
  ProcessGroupHCCL::check_driver();
  const py::object gloo =
      gloo_connector()(store, rank, size, options.timeout, options.global_ranks_in_group);
  // A copy, since a program may give one set of options to several groups.
  return c10::make_intrusive<ProcessGroupHCCL>(gloo.cast<c10::intrusive_ptr<c10d::Backend>>(),
                                               c10::make_intrusive<Options>(options), rank, size,
                                               on_host);
}

}  // namespace

void bind_hccl(py::module_& module) {
  distributed::register_ddp_timer();
  define(module, "connect_hccl_with",
         [](py::object connector) { gloo_connector() = std::move(connector); });
  define(module, "close_hccl_groups", &ProcessGroupHCCL::close_all);

  const py::object base = py::module_::import("torch._C._distributed_c10d").attr("Backend");
  py::class_<ProcessGroupHCCL, c10::intrusive_ptr<ProcessGroupHCCL>> backend(
      module.def_submodule("_distributed_c10d"), "ProcessGroupHCCL", base);

  py::class_<Options, c10::intrusive_ptr<Options>>(backend, "Options", base.attr("Options"))
      .def(py::init([] { return c10::make_intrusive<Options>(); }))
      .def_readwrite("global_ranks_in_group", &Options::global_ranks_in_group)
      .def_readwrite("group_id", &Options::group_id)
      .def_readwrite("hccl_config", &Options::hccl_config)
      .def_readwrite("is_high_priority_stream", &Options::is_high_priority_stream)
      .def_readwrite("op_timeout", &Options::op_timeout);

  const py::call_guard<py::gil_scoped_release> no_gil;
  backend
      .def(py::init(&make_backend), py::arg("store"), py::arg("rank"), py::arg("size"),
           py::arg("options"), py::arg("_on_host") = false)
      .def(py::init([](const py::object& store, int rank, int size, distributed::Timeout timeout) {
             Options options;
             options.timeout = timeout;
             return make_backend(store, rank, size, options, /*on_host=*/false);
           }),
           py::arg("store"), py::arg("rank"), py::arg("size"),
           py::arg("timeout") = kBackendDefaultTimeout)
      .def_property_readonly("options", &ProcessGroupHCCL::options)
      .def("_set_default_timeout", &ProcessGroupHCCL::setTimeout, py::arg("timeout"))
      .def(
          "get_hccl_comm_name",
          [](const ProcessGroupHCCL& self, int /*rank*/, bool /*init_comm*/) {
            return "group_name_" + self.options()->group_id;
          },
          py::arg("rankid"), py::arg("init_comm") = true)
      .def("reduce_scatter_tensor_uneven", &ProcessGroupHCCL::reduce_scatter_uneven,
           py::arg("output"), py::arg("input"),
           py::arg("input_split_sizes") = std::vector<std::int64_t>(),
           py::arg("opts") = c10d::ReduceScatterOptions(), no_gil)
      .def("all_gather_into_tensor_uneven", &ProcessGroupHCCL::allgather_uneven, py::arg("output"),
           py::arg("input"), py::arg("output_split_sizes") = std::vector<std::int64_t>(),
           py::arg("opts") = c10d::AllgatherOptions(), no_gil);
}

}  // namespace foothill::bindings
