#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <vector>

#include "driver/emulator/chips.h"

namespace py = pybind11;
using foothill::driver::Chip;

PYBIND11_MODULE(_machine, module) {
  py::class_<Chip>(module, "Chip")
      .def_readonly("name", &Chip::name)
      .def_readonly("soc_version", &Chip::soc_version)
      .def_readonly("cube_cores", &Chip::cube_cores)
      .def_readonly("vector_cores", &Chip::vector_cores)
      .def_readonly("memory", &Chip::memory)
      .def_readonly("l2_cache", &Chip::l2_cache);

  module.def("chips", [] {
    const auto table = foothill::driver::chips();
    return std::vector<Chip>(table.begin(), table.end());
  });
}
