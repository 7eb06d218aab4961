#pragma once

#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>

#include <utility>

namespace foothill::bindings {

/// Defines a function whose errors and warnings reach Python as PyTorch's own do.
template <typename Function>
void define(pybind11::module_& module, const char* name, Function&& function) {
  module.def(name, torch::wrap_pybind_function(std::forward<Function>(function)));
}

void bind_autograd(pybind11::module_& module);
void bind_device(pybind11::module_& module);
void bind_dry_run(pybind11::module_& module);
void bind_graphs(pybind11::module_& module);
void bind_hccl(pybind11::module_& module);
void bind_host_access(pybind11::module_& module);
void bind_memory(pybind11::module_& module);
void bind_memory_history(pybind11::module_& module);
void bind_trace(pybind11::module_& module);
void bind_vendor_ops(pybind11::module_& module);
void bind_findings(pybind11::module_& module);
void bind_interpreter(pybind11::module_& module);
void bind_compiled_kernels(pybind11::module_& module);
void bind_interpreted_kernels(pybind11::module_& module);

/// Hands the graphs to PyTorch, for `torch.accelerator.Graph`.
void install_accelerator_graph();

}  // namespace foothill::bindings
