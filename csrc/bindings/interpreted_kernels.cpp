// What runs a kernel that Python interprets, such as Triton's, as a task.

#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "bindings/bindings.h"
#include "bindings/keep.h"
#include "execute/dry/task.h"
#include "execute/kernel_memory.h"
#include "runtime/base/context.h"
#include "runtime/base/immortal.h"
#include "runtime/memory/allocator.h"
#include "runtime/memory/keep_mapped.h"
#include "runtime/streams/stream.h"
#include "runtime/streams/submit.h"

namespace foothill::bindings {
namespace {

namespace py = pybind11;

using execute::KernelMemory;
using Regions = std::vector<KernelMemory::Region>;

template <typename Element>
using DenseArray = py::array_t<Element, py::array::c_style | py::array::forcecast>;

/// In a dry run, the kernel's device tensors. Nothing tells which it writes, so any may be.
using DryTask = std::optional<execute::dry::Task>;

void interpret(py::handle program, const Regions& regions, const DryTask& dry_task, bool deferred,
               runtime::Accesses& revealed) {
  const auto work = [&] {
    const py::object memory = py::cast(KernelMemory(regions, deferred));
    program(memory);
    memory.cast<KernelMemory&>().add_accesses(revealed);
  };
  if (dry_task) {
    dry_task->run(work);
  } else {
    work();
  }
}

/// A launch that runs later. Only running it shows what it touches, so `add_indexed_accesses` runs
/// it, and the `run` that follows has nothing left to do.
class InterpretedNode final : public runtime::Node {
 public:
  InterpretedNode(py::object program, Regions regions, std::vector<at::Tensor> host_tensors,
                  DryTask dry_task)
      : program_(keep(std::move(program))),
        regions_(std::move(regions)),
        host_tensors_(std::move(host_tensors)),
        dry_task_(std::move(dry_task)) {
    for (const KernelMemory::Region& region : regions_) {
      if (region.on_device && !region.bytes.empty()) {
        needed_.push_back({.bytes = check::Footprint(region.bytes)});
      }
    }
  }

  bool is_indexed() const override { return true; }

  void add_indexed_accesses(runtime::Accesses& accesses) const override {
    run_now(accesses);
    has_run = this;
  }

  void run(c10::Stream /*stream*/) const override {
    if (std::exchange(has_run, nullptr) != this) {
      runtime::Accesses unused;
      run_now(unused);
    }
  }

 private:
  void run_now(runtime::Accesses& accesses) const {
    const runtime::KeepMapped keep_mapped(needed_);
    for (const check::Access& access : needed_) {
      const std::span<std::byte> bytes = access.bytes.run().memory();
      TORCH_CHECK(runtime::is_mapped(bytes.data(), bytes.size()),
                  "foothill: this graph launches a kernel on a tensor that has been freed since "
                  "the capture, and whose memory empty_cache() has released. Keep every tensor "
                  "that a graph reads or writes alive for as long as you replay it.");
    }
    const py::gil_scoped_acquire gil;
    interpret(program_.get(), regions_, dry_task_, /*deferred=*/true, accesses);
  }

  static inline thread_local const InterpretedNode* has_run = nullptr;

  std::shared_ptr<PyObject> program_;
  Regions regions_;
  std::vector<at::Tensor> host_tensors_;
  DryTask dry_task_;
  std::vector<check::Access> needed_;
};

/// Submits `program(memory)` to the current stream. `tensors` are the kernel's arguments.
void launch_interpreted(const std::string& name, const py::object& program,
                        const std::vector<at::Tensor>& tensors) {
  runtime::require_emulator("a Triton kernel");
  static auto& names = runtime::immortal<std::set<std::string>>();  // Guarded by the GIL.
  Regions regions;
  std::vector<at::Tensor> host_tensors;
  DryTask dry_task = runtime::dry::is_on() ? DryTask(std::in_place) : std::nullopt;
  for (const at::Tensor& tensor : tensors) {
    const c10::Storage& storage = tensor.storage();
    regions.push_back({.bytes = check::Range::of(storage.data(), storage.nbytes()),
                       .on_device = !tensor.is_cpu()});
    if (tensor.is_cpu()) {
      host_tensors.push_back(tensor);
    } else if (dry_task) {
      dry_task->updates(tensor);
    }
  }
  const auto run = [&](runtime::Accesses& revealed) {
    interpret(program, regions, dry_task, /*deferred=*/false, revealed);
  };
  const auto record = [&](runtime::Accesses& /*revealed*/) -> runtime::NodePtr {
    return std::make_unique<InterpretedNode>(program, regions, host_tensors, dry_task);
  };
  runtime::submit(
      runtime::current_stream(-1),
      {.name = names.insert(name).first->c_str(), .accesses = {}, .run = run, .record = record});
}

std::optional<std::size_t> transfer_block(KernelMemory& memory,
                                          const DenseArray<std::uint64_t>& addresses,
                                          const std::optional<DenseArray<bool>>& mask,
                                          const py::array& values, bool store,
                                          std::optional<std::size_t> argument, bool tolerant) {
  if (values.size() != addresses.size() || (mask && mask->size() != addresses.size()) ||
      !py::detail::check_flags(values.ptr(), py::array::c_style) ||
      (!store && !values.writeable())) {
    throw py::value_error("Expected a contiguous array and a mask with one element an address");
  }
  const auto count = static_cast<std::size_t>(addresses.size());
  return memory.transfer(
      {.addresses = {reinterpret_cast<const check::Address*>(addresses.data()), count},
       .mask = mask ? std::span(mask->data(), count) : std::span<const bool>(),
       .values = static_cast<std::byte*>(const_cast<void*>(values.data())),
       .itemsize = static_cast<std::size_t>(values.itemsize()),
       .store = store,
       .argument = argument,
       .tolerant = tolerant});
}

}  // namespace

void bind_interpreted_kernels(py::module_& module) {
  py::class_<KernelMemory>(module, "KernelMemory").def("transfer", &transfer_block);
  define(module, "launch_interpreted", &launch_interpreted);
}

}  // namespace foothill::bindings
