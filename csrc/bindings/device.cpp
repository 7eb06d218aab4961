#include <torch/csrc/Event.h>

#include <bit>
#include <cstdint>
#include <iostream>
#include <mutex>
#include <string>

#include "aten/install.h"
#include "bindings/bindings.h"
#include "chip/chips.h"
#include "driver/cann/cann.h"
#include "driver/emulator/emulator.h"
#include "runtime/base/context.h"
#include "runtime/dry/mode.h"
#include "runtime/findings/hazards.h"
#include "runtime/numerics/generator.h"
#include "runtime/streams/stream.h"
#include "runtime/streams/submit.h"
#include "vendor_ops/framework/registry.h"

namespace foothill::bindings {
namespace {

void use_emulator(const std::string& chip_name, int cards, std::size_t memory) {
  chip::Chip chip = chip::find_chip(chip_name);
  TORCH_CHECK_VALUE(chip.memory > 0, "unknown chip ", chip_name);
  chip.memory = memory;
  runtime::set_driver(driver::make_emulator(chip, cards,
                                            {.is_sparsely_used = runtime::dry::is_on(),
                                             .overcommits = runtime::dry::passes_a_full_card()}));
}

void finalize() noexcept {
  try {
    runtime::finalize();
  } catch (const std::exception& error) {
    std::cerr << "foothill: while giving up the cards: " << error.what() << '\n';
  }
}

void use_cann() {
  runtime::set_driver(driver::make_cann());
  // After the last of Python, which may use the card, and before CANN's own static destructors.
  [[maybe_unused]] static const int registered = Py_AtExit(finalize);
}

void install() {
  static std::once_flag once;
  std::call_once(once, [] {
    aten::install();
    vendor_ops::install();
    install_accelerator_graph();
  });
}

const c10::Event& unwrap_event(pybind11::handle event) {
  TORCH_CHECK_TYPE(THPEvent_Check(event.ptr()), "expected an event, but got ",
                   Py_TYPE(event.ptr())->tp_name);
  return reinterpret_cast<THPEvent*>(event.ptr())->event;
}

}  // namespace

void bind_device(pybind11::module_& module) {
  define(module, "install", &install);
  define(module, "use_emulator", &use_emulator);
  define(module, "use_cann", &use_cann);
  define(module, "require_emulator", &runtime::require_emulator);

  define(module, "is_initialized", [] { return runtime::is_initialized(); });
  define(module, "in_bad_fork", [] { return runtime::in_bad_fork(); });
  define(module, "task_count", runtime::task_count);
  define(module, "device_count", &runtime::device_count);
  define(module, "checked_device",
         [](int device) -> int { return runtime::checked_device(device); });
  pybind11::module_::import("foothill._machine");  // It has the class of the result.
  define(module, "chip", [] { return runtime::current_chip(); });
  define(module, "device_uuid", [](int device) { return runtime::driver().uuid(device); });
  define(module, "can_access_peer",
         [](int device, int peer) { return runtime::driver().can_access_peer(device, peer); });

  // The vendor's names, which other projects call and mock.
  define(module, "_npu_init", &runtime::initialize);
  define(module, "_npu_getDeviceCount", [] { return runtime::runtime_device_count(); });
  define(module, "_npu_get_soc_version", [] { return runtime::current_chip().soc_version; });
  define(module, "_npu_getDevice", []() -> int {
    runtime::hazards::note_use_of_current_card("current_device");
    return runtime::current_device();
  });
  define(module, "_npu_setDevice", [](int device) {
    runtime::set_device(runtime::checked_device(device));
    runtime::hazards::note_choice_of_card(runtime::current_device());
    runtime::initialize();
  });

  define(module, "current_stream_id",
         [](int device) { return runtime::current_stream(runtime::checked_device(device)).id(); });
  define(module, "create_external_stream",
         [] { return runtime::create_external_stream(runtime::current_device()); });
  define(module, "destroy_external_stream", &runtime::destroy_external_stream);
  define(module, "stream_handle",
         [](c10::Stream stream) { return std::bit_cast<std::uintptr_t>(runtime::handle(stream)); });
  define(module, "elapsed_time", [](pybind11::handle start, pybind11::handle end) {
    return unwrap_event(start).elapsedTime(unwrap_event(end));
  });
  define(module, "default_generator",
         [](int device) { return runtime::default_generator(runtime::checked_device(device)); });
  define(module, "seed_default_generators", &runtime::seed_default_generators);
}

}  // namespace foothill::bindings
