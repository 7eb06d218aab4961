// Python as the runtime sees it: source lines, exceptions and warnings.

#include <c10/util/flat_hash_map.h>

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "bindings/bindings.h"
#include "bindings/frames.h"
#include "runtime/base/immortal.h"
#include "runtime/base/interpreter.h"
#include "runtime/base/lock.h"
#include "runtime/races/forward_sites.h"
#include "torch_adapter/autograd.h"

namespace foothill::bindings {
namespace {

namespace py = pybind11;
using runtime::Site;

/// A site is a code object's number in its high half, and an offset into that code in its low one.
constexpr unsigned kHalf = 32;
/// Or it has this bit, and is otherwise the number of a `Stack`.
constexpr std::uint64_t kIsStack = std::uint64_t{1} << 63U;

struct Stack {
  Site line = Site::kUnknown;
  std::vector<Site> callers;
  Site forward = Site::kUnknown;

  bool operator<(const Stack& other) const {
    return std::tie(line, callers, forward) < std::tie(other.line, other.callers, other.forward);
  }
};

Site forward_site() {
  const auto node = torch::autograd::get_current_node();
  const bool is_own = node && node->thread_id() == at::RecordFunction::currentThreadId();
  return is_own ? runtime::forward_sites::find(node->sequence_nr()) : Site::kUnknown;
}

std::string to_bytes(PyObject* name) {
  // A file name need not be valid Unicode. A page guard's handler gets here in the midst of other
  // C code, so this must not call a method, which could start the garbage collector.
  return py::reinterpret_steal<py::bytes>(PyUnicode_AsEncodedString(name, "utf-8", "replace"));
}

class Python final : public runtime::Interpreter {
 public:
  /// `errors` is the module that holds the exceptions and the warnings.
  explicit Python(py::object errors)
      : errors_(std::move(errors)),
        standard_library_(py::str(py::module_::import("sysconfig").attr("get_path")("stdlib"))) {}

  /// Needs the GIL. It applies only to code that has not called an op yet.
  void skip_frames_in(std::string folder) {
    if (std::ranges::find(skipped_folders_, folder) == skipped_folders_.end()) {
      skipped_folders_.push_back(std::move(folder));
    }
  }

  Site current_site() override {
    Site site = Site::kUnknown;
    for_each_frame([&](PyCodeObject* code, int offset) {
      const Code known = look_up(code);
      // If every frame is PyTorch's, as on some of its threads, the innermost is better than none.
      if (site == Site::kUnknown || !known.is_skipped) {
        site = known.at(offset);
      }
      return !known.is_skipped;
    });
    return site;
  }

  Site with_callers(Site site) override {
    if (site == Site::kUnknown || site != current_site()) {
      return site;
    }
    Stack stack{.line = site, .callers = current_callers(), .forward = forward_site()};
    const runtime::Lock lock;
    const auto [entry, is_new] = stack_numbers_.emplace(std::move(stack), stacks_.size());
    if (is_new) {
      stacks_.push_back(&entry->first);
    }
    return Site{kIsStack | entry->second};
  }

  runtime::Callers callers(Site site) override {
    runtime::Callers found;
    if (const Stack* const stack = stack_of(site)) {
      for (const Site caller : stack->callers) {
        found.lines.push_back(locate(caller));
      }
      found.forward = locate(stack->forward);
    }
    return found;
  }

  runtime::SourceLine locate(Site site) override {
    if (site == Site::kUnknown) {
      return {};
    }
    const py::gil_scoped_acquire gil;
    const Stack* const stack = stack_of(site);
    const auto bits = static_cast<std::uint64_t>(stack == nullptr ? site : stack->line);
    PyCodeObject* const code = codes_[(bits >> kHalf) - 1];
    return {.file = to_bytes(code->co_filename),
            .line = PyCode_Addr2Line(code, static_cast<int>(bits)),
            .function = to_bytes(code->co_name)};
  }

  [[noreturn]] void raise_race(const std::string& report) override { raise("RaceError", report); }
  void warn_of_race(const std::string& report) override { warn("RaceWarning", report); }
  [[noreturn]] void raise_limit(const std::string& text, bool is_value_error) override {
    raise(is_value_error ? "LimitValueError" : "LimitError", text);
  }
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
    /// Whether it is in an installed package or the standard library, and so not the user's own.
    bool is_installed = false;
    /// The same for all code of one file.
    std::size_t file = 0;

    Site at(int offset) const {
      return Site{(std::uint64_t{number} << kHalf) | static_cast<std::uint32_t>(offset)};
    }
  };

  /// Of the frames above the current site: one for each of the first few installed files, then the
  /// first few of the user's own, and the last of those. Installed code above them is a launcher.
  std::vector<Site> current_callers() {
    constexpr int kMostOfAKind = 3;
    std::vector<Site> sites;
    std::optional<Code> inner;
    int installed = 0;
    int own = 0;
    for_each_frame([&](PyCodeObject* object, int offset) {
      const Code code = look_up(object);
      if (code.is_skipped) {
        return false;
      }
      if (inner && code.is_installed && !inner->is_installed) {
        return true;
      }
      if (inner && !code.is_installed) {
        if (++own > kMostOfAKind) {
          sites.pop_back();
        }
        sites.push_back(code.at(offset));
      } else if (inner && code.file != inner->file && ++installed <= kMostOfAKind) {
        sites.push_back(code.at(offset));
      }
      inner = code;
      return false;
    });
    return sites;
  }

  const Stack* stack_of(Site site) const {
    const auto bits = static_cast<std::uint64_t>(site);
    if (bits < kIsStack) {
      return nullptr;
    }
    const runtime::Lock lock;
    return stacks_[bits - kIsStack];
  }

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
    const bool is_skipped = file.starts_with("<frozen ") ||
                            std::ranges::any_of(skipped_folders_, [&](const std::string& folder) {
                              return file.starts_with(folder);
                            });
    // Never released, so that no other code object can get its address.
    Py_INCREF(object);
    codes_.push_back(object);
    const auto number = static_cast<std::uint32_t>(codes_.size());
    return by_object_[object] = {.object = object,
                                 .number = number,
                                 .is_skipped = is_skipped,
                                 .is_installed = file.find("-packages/") != std::string::npos ||
                                                 file.starts_with(standard_library_ + '/'),
                                 .file = std::hash<std::string>()(file)};
  }

  py::object errors_;
  std::string standard_library_;
  // The runtime's lock guards these.
  std::map<Stack, std::uint64_t> stack_numbers_;
  std::vector<const Stack*> stacks_;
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
