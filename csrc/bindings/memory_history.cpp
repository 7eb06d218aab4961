// The allocator's history, with Python's call stacks.

#include <array>
#include <bit>
#include <map>
#include <utility>
#include <vector>

#include "bindings/bindings.h"
#include "bindings/frames.h"
#include "runtime/base/immortal.h"
#include "runtime/memory/history.h"
#include "runtime/streams/stream.h"

namespace foothill::bindings {
namespace {

namespace py = pybind11;
namespace history = runtime::history;

/// Numbers each distinct call stack from 1. A training loop has few. The GIL guards it.
class CallStacks {
 public:
  static CallStacks& instance() {
    static auto& only = runtime::immortal<CallStacks>();
    return only;
  }

  static history::Stack read() {
    if (PyGILState_GetThisThreadState() == nullptr || Py_IsInitialized() == 0) {
      return 0;
    }
    const py::gil_scoped_acquire gil;
    Frames frames;
    for_each_frame([&](PyCodeObject* code, int offset) {
      frames.emplace_back(code, offset);
      return false;
    });
    return instance().number_of(std::move(frames));
  }

  /// Innermost first, as a file, a line and a function each.
  py::list describe(history::Stack stack) const {
    py::list frames;
    if (stack != 0) {
      for (const auto& [code, offset] : *by_number_.at(stack - 1)) {
        frames.append(py::make_tuple(py::handle(code->co_filename), PyCode_Addr2Line(code, offset),
                                     py::handle(code->co_name)));
      }
    }
    return frames;
  }

 private:
  using Frames = std::vector<std::pair<PyCodeObject*, int>>;

  history::Stack number_of(Frames frames) {
    const auto [place, is_new] = numbers_.try_emplace(std::move(frames), numbers_.size() + 1);
    if (is_new) {
      by_number_.push_back(&place->first);
      // Never released, so that no other code object can get its address.
      for (const auto& [code, offset] : place->first) {
        Py_INCREF(code);
      }
    }
    return place->second;
  }

  std::map<Frames, history::Stack> numbers_;
  std::vector<const Frames*> by_number_;
};

py::list history_entries() {
  // In the order of `history::Action`.
  constexpr std::array kActions = {
      "alloc",        "free_requested", "free_completed", "segment_alloc",
      "segment_free", "segment_map",    "segment_unmap",  "oom"};
  py::list entries;
  for (const history::Entry& entry : history::entries()) {
    entries.append(py::make_tuple(kActions.at(static_cast<std::size_t>(entry.action)),
                                  static_cast<int>(entry.stream.device_index()),
                                  std::bit_cast<std::uintptr_t>(runtime::handle(entry.stream)),
                                  std::bit_cast<std::uintptr_t>(entry.data), entry.size, entry.time,
                                  entry.stack, entry.device_free));
  }
  return entries;
}

}  // namespace

void bind_memory_history(py::module_& module) {
  define(module, "start_memory_history", [](std::size_t max_entries, bool with_stacks) {
    history::start(
        {.max_entries = max_entries, .read_stack = with_stacks ? CallStacks::read : nullptr});
  });
  define(module, "stop_memory_history", &history::stop);
  define(module, "memory_history", &history_entries);
  define(module, "stacks_of_blocks", [] {
    py::dict stacks;
    for (const auto& [data, stack] : history::stacks_of_blocks()) {
      stacks[py::int_(std::bit_cast<std::uintptr_t>(data))] = stack;
    }
    return stacks;
  });
  define(module, "describe_stack",
         [](history::Stack stack) { return CallStacks::instance().describe(stack); });
}

}  // namespace foothill::bindings
