#include <ATen/SavedTensorHooks.h>
#include <ATen/ops/ones.h>
#include <torch/csrc/PyInterpreter.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/engine.h>

#include <future>

#include "bindings/bindings.h"
#include "runtime/base/context.h"
#include "runtime/findings/hazards.h"

namespace foothill::bindings {
namespace {

using torch::autograd::Engine;

/// The engine makes its thread pool on the first backward, and has no public way to say so.
struct EngineProbe : Engine {
  static bool has_started() {
    return (get_default_engine().*&EngineProbe::thread_pool_shared_) != nullptr;
  }
};

/// A device thread may still be dropping the Python objects of the last backward, and aborts the
/// process if it asks for the GIL once the interpreter is finalising. A backward that holds no
/// Python object queues up behind that work.
void drain_device_threads() {
  if (!runtime::is_initialized() || !EngineProbe::has_started()) {
    return;
  }
  const pybind11::gil_scoped_release no_gil;
  // A new thread has none of this one's modes and hooks.
  std::async(std::launch::async, [] {
    runtime::hazards::note_choice_of_card(0);
    for (int device = 0; device < runtime::runtime_device_count(); ++device) {
      // No elements, so that it works on a full card too.
      const at::Tensor leaf =
          at::ones({0}, at::Device(runtime::kNpu, static_cast<c10::DeviceIndex>(device)))
              .requires_grad_();
      c10::AutogradState::get_tls_state().set_multithreading_enabled(true);
      torch::autograd::backward({leaf}, {leaf.detach()});
    }
  }).wait();
}

/// The pack function of the innermost saved-tensor hooks, or None.
pybind11::object current_pack_hook() {
  const auto hooks = at::SavedTensorDefaultHooks::get_hooks();
  return pybind11::reinterpret_borrow<pybind11::object>(hooks ? hooks->first.ptr(getPyInterpreter())
                                                              : Py_None);
}

}  // namespace

void bind_autograd(pybind11::module_& module) {
  define(module, "backward_has_run", &EngineProbe::has_started);
  define(module, "current_pack_hook", &current_pack_hook);
  define(module, "drain_device_threads", &drain_device_threads);
}

}  // namespace foothill::bindings
