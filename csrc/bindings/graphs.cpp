// Deterministic levels, graph pools, and compiled kernels.

#include <ATen/ops/empty_strided.h>
#include <torch/csrc/autograd/python_variable.h>

#include <memory>
#include <string_view>

#include "bindings/bindings.h"
#include "ops/access.h"
#include "ops/host/alias.h"
#include "runtime/base/context.h"
#include "runtime/graphs/graph.h"
#include "runtime/numerics/determinism.h"
#include "runtime/streams/stream.h"
#include "runtime/streams/submit.h"

namespace foothill::bindings {
namespace {

namespace py = pybind11;

/// A Python call that can be kept, made and dropped without holding the GIL.
runtime::Step as_step(py::object call) {
  const std::shared_ptr<PyObject> kept(call.release().ptr(), [](PyObject* object) {
    const py::gil_scoped_acquire gil;
    Py_DECREF(object);
  });
  return [kept](c10::Stream /*stream*/) {
    const py::gil_scoped_acquire gil;
    py::handle(kept.get())();
  };
}

/// Submits a kernel that Inductor compiled. `uses` has a letter for each argument: "r" or "w" for a
/// tensor that is read or written whole, "R" or "W" for one in part, and "-" for anything else.
void launch(const py::object& kernel, std::string_view uses, const py::tuple& arguments) {
  runtime::require_emulator("a kernel that Inductor compiled");
  c10::DeviceIndex device = -1;
  runtime::Accesses accesses;
  for (std::size_t index = 0; index < uses.size(); ++index) {
    const char use = uses[index];
    if (use != '-') {
      const at::Tensor& tensor = THPVariable_Unpack(py::handle(arguments[index]).ptr());
      if (tensor.device().type() == runtime::kNpu) {
        device = tensor.device().index();
        ops::check_bounds(tensor);
        ops::add_access(accesses, tensor, use == 'w' || use == 'W',
                        use == 'r' || use == 'w' ? check::Coverage::kAll : check::Coverage::kSome);
      }
    }
  }
  const auto record = [&](runtime::Accesses& /*revealed*/) {
    py::list fixed;
    for (const py::handle argument : arguments) {
      if (!THPVariable_Check(argument.ptr())) {
        fixed.append(argument);
        continue;
      }
      const at::Tensor& tensor = THPVariable_Unpack(argument.ptr());
      fixed.append(tensor.is_cpu() ? tensor.clone() : ops::frozen(tensor, c10::kCPU));
    }
    return as_step(py::module_::import("functools").attr("partial")(kernel, *fixed));
  };
  runtime::submit(runtime::current_stream(device),
                  {.name = "compiled kernel",
                   .accesses = accesses,
                   .run = [&](runtime::Accesses& /*revealed*/) { kernel(*arguments); },
                   .record = record});
}

at::DimVector dimensions(const py::tuple& numbers) {
  at::DimVector result;
  for (const py::handle number : numbers) {
    result.push_back(number.cast<std::int64_t>());
  }
  return result;
}

/// For Inductor's buffers. Parsing the arguments of `torch.empty_strided` takes longer than this.
at::Tensor new_buffer(const py::tuple& sizes, const py::tuple& strides, at::ScalarType dtype,
                      c10::DeviceIndex device) {
  return at::empty_strided(dimensions(sizes), dimensions(strides),
                           at::dtype(dtype).device(runtime::kNpu, device));
}

}  // namespace

void bind_graphs(py::module_& module) {
  define(module, "set_deterministic_level", &runtime::set_deterministic_level);
  define(module, "deterministic_level", &runtime::deterministic_level);
  define(module, "enter_deterministic_scope", &runtime::enter_deterministic_scope);
  define(module, "leave_deterministic_scopes", &runtime::leave_deterministic_scopes);
  define(module, "deterministic_scope_depth", &runtime::deterministic_scope_depth);
  define(module, "new_pool_id", &runtime::new_pool_id);
  define(module, "launch", &launch);
  define(module, "new_buffer", &new_buffer);
}

}  // namespace foothill::bindings
