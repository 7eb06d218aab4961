// Python as the runtime sees it: source lines, exceptions and warnings.

#include <c10/util/flat_hash_map.h>

#include <algorithm>
#include <array>
#include <bit>
#include <string>
#include <utility>
#include <vector>

#include "bindings/bindings.h"
#include "bindings/frames.h"
#include "runtime/base/immortal.h"
#include "runtime/base/interpreter.h"

namespace foothill::bindings {
namespace {

namespace py = pybind11;
using runtime::Site;

/// A site is a code object's number in its high half, and an offset into that code in its low one.
constexpr unsigned kHalf = 32;

std::string to_bytes(PyObject* name) {
  // A file name need not be valid Unicode. A page guard's handler gets here in the midst of other
  // C code, so this must not call a method, which could start the garbage collector.
  return py::reinterpret_steal<py::bytes>(PyUnicode_AsEncodedString(name, "utf-8", "replace"));
}

class Python final : public runtime::Interpreter {
 public:
  /// `errors` is the module that holds the exceptions and the warnings.
  explicit Python(py::object errors) : errors_(std::move(errors)) {}

  /// Needs the GIL. It applies only to code that has not called an op yet.
  void skip_frames_in(std::string folder) {
    if (std::ranges::find(skipped_folders_, folder) == skipped_folders_.end()) {
      skipped_folders_.push_back(std::move(folder));
    }
  }

  Site current_site() override {
    std::uint64_t site = 0;
    for_each_frame([&](PyCodeObject* code, int offset) {
      const Code known = look_up(code);
      // If every frame is PyTorch's, as on some of its threads, the innermost is better than none.
      if (site == 0 || !known.is_skipped) {
        site = (std::uint64_t{known.number} << kHalf) | static_cast<std::uint32_t>(offset);
      }
      return !known.is_skipped;
    });
    return Site{site};
  }

  runtime::SourceLine locate(Site site) override {
    if (site == Site::kUnknown) {
      return {};
    }
    const py::gil_scoped_acquire gil;
    const auto bits = static_cast<std::uint64_t>(site);
    PyCodeObject* const code = codes_[(bits >> kHalf) - 1];
    return {.file = to_bytes(code->co_filename),
            .line = PyCode_Addr2Line(code, static_cast<int>(bits)),
            .function = to_bytes(code->co_name)};
  }

  [[noreturn]] void raise_race(const std::string& report) override { raise("RaceError", report); }
  void warn_of_race(const std::string& report) override { warn("RaceWarning", report); }
  [[noreturn]] void raise_limit(const std::string& text) override { raise("LimitError", text); }
  void warn_of_limit(const std::string& text) override { warn("LimitWarning", text); }

  void block(c10::function_ref<void()> wait) override {
    std::optional<py::gil_scoped_release> no_gil;
    if (PyGILState_Check() != 0) {
      no_gil.emplace();
    }
    wait();
  }

  bool has_other_threads() override {
    const py::gil_scoped_acquire gil;
    return PyThreadState_Next(PyInterpreterState_ThreadHead(PyInterpreterState_Get())) != nullptr;
  }

  void check_signals() override {
    const py::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) {
      throw_python_error();
    }
  }

  void relay_warnings(c10::function_ref<void()> work) override {
    torch::PyWarningHandler handler;
    try {
      work();
    } catch (...) {
      handler.set_in_exception();
      throw;
    }
  }

 private:
  struct Code {
    PyCodeObject* object = nullptr;
    std::uint32_t number = 0;
    bool is_skipped = false;
  };

  /// PyTorch passes this type on unchanged, through autograd's threads too.
  [[noreturn]] static void throw_python_error() {
    python_error error;
    error.persist();
    throw std::move(error);
  }

  [[noreturn]] void raise(const char* type, const std::string& message) {
    const py::gil_scoped_acquire gil;
    PyErr_SetString(errors_.attr(type).ptr(), message.c_str());
    throw_python_error();
  }

  void warn(const char* category, const std::string& message) {
    const py::gil_scoped_acquire gil;
    if (PyErr_WarnEx(errors_.attr(category).ptr(), message.c_str(), 1) != 0) {
      throw_python_error();
    }
  }

  /// Needs the GIL only for code that this thread has not seen before.
  Code look_up(PyCodeObject* object) {
    thread_local std::array<Code, 1024> seen{};
    constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
    Code& slot = seen[(std::bit_cast<std::uintptr_t>(object) * kGoldenRatio) >> 54U];
    if (slot.object != object) {
      const py::gil_scoped_acquire gil;
      slot = register_code(object);
    }
    return slot;
  }

  Code register_code(PyCodeObject* object) {
    if (const auto found = by_object_.find(object); found != by_object_.end()) {
      return found->second;
    }
    const std::string file = to_bytes(object->co_filename);
    const bool is_skipped = std::ranges::any_of(
        skipped_folders_, [&](const std::string& folder) { return file.starts_with(folder); });
    // Never released, so that no other code object can get its address.
    Py_INCREF(object);
    codes_.push_back(object);
    const auto number = static_cast<std::uint32_t>(codes_.size());
    return by_object_[object] = {.object = object, .number = number, .is_skipped = is_skipped};
  }

  py::object errors_;
  // The GIL guards these.
  std::vector<std::string> skipped_folders_;
  std::vector<PyCodeObject*> codes_;
  ska::flat_hash_map<PyCodeObject*, Code> by_object_;
};

}  // namespace

void bind_interpreter(py::module_& module) {
  static auto& python = runtime::immortal<Python>(py::module_::import("foothill.errors"));
  runtime::set_interpreter(python);
  define(module, "skip_frames_in",
         [](std::string folder) { python.skip_frames_in(std::move(folder)); });
}

}  // namespace foothill::bindings
