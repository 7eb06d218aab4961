#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <cstdio>
#include <cstdlib>

#include "chip/chips.h"

namespace py = pybind11;
using foothill::chip::Chip;
using foothill::chip::Family;

namespace {

/// Python's exit handlers cannot change the exit code. The C library's can, once Python has ended.
void fail_at_exit() {
  ::on_exit(
      [](int status, void* /*argument*/) {
        if (status == 0) {
          std::fflush(nullptr);
          std::_Exit(1);
        }
      },
      nullptr);
}

}  // namespace

PYBIND11_MODULE(_machine, module) {
  py::class_<Family>(module, "Family")
      .def_readonly("name", &Family::name)
      .def_readonly("has_bfloat16", &Family::has_bfloat16)
      .def_readonly("unified_buffer", &Family::unified_buffer);

  py::class_<Chip>(module, "Chip")
      .def_readonly("name", &Chip::name)
      .def_readonly("aliases", &Chip::aliases)
      .def_readonly("soc_version", &Chip::soc_version)
      .def_readonly("family", &Chip::family)
      .def_readonly("cube_cores", &Chip::cube_cores)
      .def_readonly("vector_cores", &Chip::vector_cores)
      .def_readonly("memory", &Chip::memory)
      .def_readonly("memory_is_assumed", &Chip::memory_is_assumed)
      .def_readonly("l2_cache", &Chip::l2_cache);

  module.def("chips", &foothill::chip::emulated_chips);
  module.def("find_chip", &foothill::chip::find_chip);
  module.def("fail_at_exit", &fail_at_exit);
}
