#include <torch/csrc/Event.h>

#include <algorithm>
#include <iostream>
#include <string>

#include "bindings/bindings.h"
#include "driver/cann/cann.h"
#include "driver/emulator/chips.h"
#include "driver/emulator/emulator.h"
#include "ops/install.h"
#include "runtime/base/context.h"
#include "runtime/numerics/generator.h"
#include "runtime/streams/stream.h"
#include "runtime/streams/submit.h"
#include "vendor_ops/formats.h"

namespace foothill::bindings {
namespace {

void use_emulator(const std::string& chip_name, int cards, std::size_t memory) {
  const auto found = std::ranges::find(driver::chips(), chip_name, &driver::Chip::name);
  TORCH_CHECK_VALUE(found != driver::chips().end(), "unknown chip ", chip_name);
  driver::Chip chip = *found;
  chip.memory = memory;
  runtime::set_driver(driver::make_emulator(chip, cards));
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

pybind11::dict describe_chip() {
  using pybind11::literals::operator""_a;
  const driver::Chip chip = runtime::driver().chip();
  return pybind11::dict("name"_a = chip.name, "soc_version"_a = chip.soc_version,
                        "cube_cores"_a = chip.cube_cores, "vector_cores"_a = chip.vector_cores,
                        "memory"_a = chip.memory, "l2_cache"_a = chip.l2_cache);
}

const c10::Event& unwrap_event(pybind11::handle event) {
  TORCH_CHECK_TYPE(THPEvent_Check(event.ptr()), "expected an event, but got ",
                   Py_TYPE(event.ptr())->tp_name);
  return reinterpret_cast<THPEvent*>(event.ptr())->event;
}

}  // namespace

void bind_device(pybind11::module_& module) {
  define(module, "install", &ops::install);
  define(module, "use_emulator", &use_emulator);
  define(module, "use_cann", &use_cann);
  define(module, "require_emulator", &runtime::require_emulator);

  define(module, "is_initialized", [] { return runtime::is_initialized(); });
  define(module, "in_bad_fork", [] { return runtime::in_bad_fork(); });
  define(module, "task_count", runtime::task_count);
  define(module, "device_count", &runtime::device_count);
  define(module, "checked_device",
         [](int device) -> int { return runtime::checked_device(device); });
  define(module, "chip", &describe_chip);
  define(module, "allows_internal_format", [] { return ops::fused::allows_internal_format(); });
  define(module, "allow_internal_format",
         [](bool allowed) { ops::fused::allow_internal_format(allowed); });

  // The vendor's names, which other projects call and mock.
  define(module, "_npu_init", &runtime::initialize);
  define(module, "_npu_getDeviceCount", [] { return runtime::runtime_device_count(); });
  define(module, "_npu_getDevice", []() -> int { return runtime::current_device(); });
  define(module, "_npu_setDevice", [](int device) {
    runtime::set_device(runtime::checked_device(device));
    runtime::initialize();
  });

  define(module, "current_stream_id",
         [](int device) { return runtime::current_stream(runtime::checked_device(device)).id(); });
  define(module, "elapsed_time", [](pybind11::handle start, pybind11::handle end) {
    return unwrap_event(start).elapsedTime(unwrap_event(end));
  });
  define(module, "default_generator",
         [](int device) { return runtime::default_generator(runtime::checked_device(device)); });
  define(module, "seed_default_generators", &runtime::seed_default_generators);
}

}  // namespace foothill::bindings
