#include <pybind11/chrono.h>

#include <bit>
#include <torch/csrc/distributed/c10d/Store.hpp>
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
  const auto connect = [store = store.cast<c10::intrusive_ptr<c10d::Store>>(), rank, size,
                        timeout = options.timeout, ranks = options.global_ranks_in_group] {
    const py::gil_scoped_acquire gil;
    auto [gloo, machine] = gloo_connector()(store, rank, size, timeout, ranks)
                               .cast<std::pair<c10::intrusive_ptr<c10d::Backend>, int>>();
    return ProcessGroupHCCL::Connection{.gloo = std::move(gloo), .machine = machine};
  };
  // A copy, since a program may give one set of options to several groups.
  return c10::make_intrusive<ProcessGroupHCCL>(connect, c10::make_intrusive<Options>(options), rank,
                                               size, on_host);
}

c10::intrusive_ptr<c10d::Work> batch_isend_irecv(ProcessGroupHCCL& group,
                                                 const std::vector<std::string>& kinds,
                                                 const std::vector<at::Tensor>& tensors,
                                                 const std::vector<int>& peers) {
  TORCH_CHECK_VALUE(kinds.size() == tensors.size() && peers.size() == tensors.size(),
                    "batch_isend_irecv: expected a kind and a rank for each tensor");
  for (const std::string& kind : kinds) {
    TORCH_CHECK_VALUE(kind == "isend" || kind == "irecv",
                      "batch_isend_irecv: expected isend or irecv, but got ", kind);
  }
  group.startCoalescing();
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    std::vector<at::Tensor> one = {tensors[i]};
    kinds[i] == "isend" ? group.send(one, peers[i], 0) : group.recv(one, peers[i], 0);
  }
  return group.endCoalescing();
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
      .def("_add_ephemeral_timeout", &ProcessGroupHCCL::extend_timeout, py::arg("timeout"))
      .def("batch_isend_irecv", &batch_isend_irecv, no_gil)
      .def(
          "_get_stream_id",
          [](ProcessGroupHCCL& self, bool p2p, int peer) {
            return self.stream_id(p2p ? peer : -1);
          },
          py::arg("p2p") = false, py::arg("peer") = -1)
      .def(
          "abort_hccl_comm",
          [](ProcessGroupHCCL& self, const std::optional<std::string>& /*reason*/) {
            self.drop_connections();
          },
          no_gil)
      // Nothing suspends a group here, and calls between a start and an end never wait for each
      // other, so these three have nothing to do.
      .def("resume_hccl_comm", [](const ProcessGroupHCCL& /*self*/, int /*device*/) {})
      .def("_group_start", [](const ProcessGroupHCCL& /*self*/) {})
      .def("_group_end", [](const ProcessGroupHCCL& /*self*/) {})
      // An address that tells groups apart. Only CANN's own library could do more with it.
      .def("get_hccl_comm", [](const ProcessGroupHCCL& self,
                               int /*rank*/) { return std::bit_cast<std::intptr_t>(&self); })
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
