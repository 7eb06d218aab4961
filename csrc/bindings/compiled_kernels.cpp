// Tasks that call Python: the kernels that Inductor generates, and functions of the host.

#include <ATen/ops/empty_strided.h>
#include <torch/csrc/autograd/python_variable.h>

#include <bit>
#include <string>
#include <string_view>
#include <utility>

#include "aten/emulated_ops.h"
#include "bindings/bindings.h"
#include "bindings/keep.h"
#include "execute/access.h"
#include "execute/alias.h"
#include "execute/dry/task.h"
#include "runtime/base/context.h"
#include "runtime/races/tracker.h"
#include "runtime/streams/stream.h"
#include "runtime/streams/submit.h"

namespace foothill::bindings {
namespace {

namespace py = pybind11;

/// A Python call that can be kept, made and dropped without holding the GIL.
runtime::NodePtr as_node(py::object call) {
  return runtime::make_node([kept = keep(std::move(call))](c10::Stream /*stream*/) {
    const py::gil_scoped_acquire gil;
    py::handle(kept.get())();
  });
}

at::DimVector dimensions(const py::tuple& numbers) {
  at::DimVector result;
  for (const py::handle number : numbers) {
    result.push_back(number.cast<std::int64_t>());
  }
  return result;
}

/// Adds the access to a part of an argument: (place, written, itemsize, offset, sizes, strides).
/// The offset counts bytes from the argument's first element, and the strides count items.
void add_part(runtime::Accesses& accesses, const py::tuple& part, const py::tuple& arguments) {
  const at::Tensor& tensor = THPVariable_Unpack(arguments[part[0].cast<std::size_t>()].ptr());
  const at::DimVector sizes = dimensions(part[4]);
  if (tensor.device().type() == runtime::kNpu && c10::multiply_integers(sizes) > 0) {
    const auto start = std::bit_cast<check::Address>(tensor.const_data_ptr());
    accesses.push_back({.bytes = check::Footprint::of_tensor(start + part[3].cast<std::int64_t>(),
                                                             part[2].cast<std::int64_t>(), sizes,
                                                             dimensions(part[5])),
                        .write = part[1].cast<bool>(),
                        .block = tensor.storage().data()});
  }
}

/// The tensors of a kernel, for a dry run. `launch` describes the arguments.
execute::dry::Task dry_task_of(std::string_view uses, const py::tuple& arguments,
                               const py::tuple& parts) {
  std::string kinds(uses);
  for (const py::handle each : parts) {
    if (const auto part = py::reinterpret_borrow<py::tuple>(each); part[1].cast<bool>()) {
      kinds.at(part[0].cast<std::size_t>()) = 'W';
    }
  }
  execute::dry::Task task;
  for (std::size_t index = 0; index < kinds.size(); ++index) {
    if (kinds[index] == '-') {
      continue;
    }
    const at::Tensor& tensor = THPVariable_Unpack(py::handle(arguments[index]).ptr());
    if (tensor.is_cpu()) {
      continue;
    }
    kinds[index] == 'W' ? task.updates(tensor) : task.reads(tensor);
    if (kinds[index] == 'w') {  // It may be read first, so it is an input as well.
      task.overwrites(tensor);
    }
  }
  return task;
}

/// Submits a kernel that Inductor compiled. `uses` has a letter for each argument: "r" or "w" for a
/// tensor that is read or written whole, "R" or "W" for one that is in a part that is not known,
/// "p" for one of which only its `parts` are touched, and "-" for anything else.
void launch(const py::object& kernel, std::string_view uses, const py::tuple& arguments,
            const py::tuple& parts) {
  // Cached code can be loaded under any driver.
  [[maybe_unused]] static const bool emulated = [] {
    runtime::require_emulator("a kernel that Inductor compiled");
    return true;
  }();
  c10::DeviceIndex device = -1;
  runtime::Accesses accesses;
  for (std::size_t index = 0; index < uses.size(); ++index) {
    const char use = uses[index];
    if (use == '-') {
      continue;
    }
    const at::Tensor& tensor = THPVariable_Unpack(py::handle(arguments[index]).ptr());
    if (tensor.device().type() == runtime::kNpu) {
      device = tensor.device().index();
      execute::check_bounds(tensor);
      if (use != 'p') {
        execute::add_access(
            accesses, tensor, use == 'w' || use == 'W',
            use == 'r' || use == 'w' ? check::Coverage::kAll : check::Coverage::kSome);
      }
    }
  }
  if (runtime::wants_accesses()) {
    for (const py::handle part : parts) {
      add_part(accesses, py::reinterpret_borrow<py::tuple>(part), arguments);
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
      fixed.append(tensor.is_cpu() ? tensor.clone() : execute::by_address(tensor, c10::kCPU));
    }
    runtime::NodePtr node =
        as_node(py::module_::import("functools").attr("partial")(kernel, *fixed));
    if (!runtime::dry::is_on()) {
      return node;
    }
    return runtime::make_node([node = std::move(node), task = dry_task_of(uses, arguments, parts)](
                                  c10::Stream on) { task.run([&] { node->run(on); }); });
  };
  const auto run = [&](runtime::Accesses& /*revealed*/) {
    if (runtime::dry::is_on()) [[unlikely]] {
      dry_task_of(uses, arguments, parts).run([&] { kernel(*arguments); });
    } else {
      kernel(*arguments);
    }
  };
  runtime::submit(runtime::current_stream(device),
                  {.name = "compiled kernel", .accesses = accesses, .run = run, .record = record});
}

/// Submits a call that the host makes when the stream gets to it, and so after the stream's work.
void launch_host_function(c10::Stream stream, const py::object& function,
                          const py::object& argument) {
  runtime::require_emulator("a host function on a stream");
  runtime::handle(stream);  // Refuses a stream that is not ours.
  const auto call =
      [node = std::shared_ptr<runtime::Node>(as_node(
           py::module_::import("functools").attr("partial")(function, argument)))](c10::Stream on) {
        runtime::races::host_waits(runtime::races::end_of(on));
        node->run(on);
      };
  runtime::submit(
      stream,
      {.name = "host function",
       .accesses = {},
       .run = [&](runtime::Accesses& /*revealed*/) { call(stream); },
       .record = [&](runtime::Accesses& /*revealed*/) { return runtime::make_node(call); }});
}

/// For Inductor's buffers. Parsing the arguments of `torch.empty_strided` takes longer than this.
at::Tensor new_buffer(const py::tuple& sizes, const py::tuple& strides, at::ScalarType dtype,
                      c10::DeviceIndex device) {
  return at::empty_strided(dimensions(sizes), dimensions(strides),
                           at::dtype(dtype).device(runtime::kNpu, device));
}

}  // namespace

void bind_compiled_kernels(py::module_& module) {
  define(module, "emulate", &aten::emulate);
  define(module, "launch", &launch);
  define(module, "_launch_host_func", &launch_host_function);
  define(module, "new_buffer", &new_buffer);
}

}  // namespace foothill::bindings
