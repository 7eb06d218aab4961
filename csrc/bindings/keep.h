#pragma once

#include <pybind11/pybind11.h>

#include <memory>

namespace foothill::bindings {

/// A reference to a Python object that can be copied and dropped without holding the GIL.
inline std::shared_ptr<PyObject> keep(pybind11::object object) {
  return {object.release().ptr(), [](PyObject* kept) {
            const pybind11::gil_scoped_acquire gil;
            Py_DECREF(kept);
          }};
}

}  // namespace foothill::bindings
