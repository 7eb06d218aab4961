// The host's accesses to pinned memory that PyTorch's dispatcher does not see, and the races that
// are still to be reported.

#include <pybind11/numpy.h>

#include <algorithm>
#include <bit>
#include <string>
#include <utility>

#include "bindings/bindings.h"
#include "runtime/memory/pinned.h"
#include "runtime/races/cpu_ops.h"
#include "runtime/races/pinned_copies.h"
#include "runtime/races/policy.h"
#include "runtime/races/tracker.h"

namespace foothill::bindings {
namespace {

namespace races = runtime::races;

/// `array` must have elements.
check::Footprint array_bytes(const pybind11::array& array) {
  auto first = std::bit_cast<check::Address>(array.data());
  check::Lattice axes;
  for (pybind11::ssize_t dim = 0; dim < array.ndim(); ++dim) {
    const std::int64_t stride = array.strides(dim);
    first += std::min<std::int64_t>(stride, 0) * (array.shape(dim) - 1);
    axes.push_back({.stride = std::abs(stride), .count = array.shape(dim)});
  }
  return check::Footprint({.begin = first, .end = first + array.itemsize()}, std::move(axes));
}

void check_array_access(const std::string& op, const pybind11::array& array, bool write,
                        bool every_element) {
  if (array.size() > 0 &&
      races::pinned_copies::check_host_access(
          races::lasting_name(op),
          {.bytes = array_bytes(array),
           .write = write,
           .coverage = every_element ? check::Coverage::kAll : check::Coverage::kSome})) {
    races::report_outstanding();
  }
}

void check_tensor_read(const std::string& op, const at::Tensor& tensor) {
  if (races::check_cpu_read(races::lasting_name(op), tensor)) {
    races::report_outstanding();
  }
}

/// Null unless `value` is an array over pinned memory.
const void* block_of_array(pybind11::handle value) {
  return pybind11::isinstance<pybind11::array>(value)
             ? runtime::pinned_block(value.cast<pybind11::array>().data())
             : nullptr;
}

/// A block that is downloaded whole is guarded whole, so its arrays can stay plain ones.
bool needs_checked_array(pybind11::handle array) {
  const void* block = block_of_array(array);
  return block != nullptr && races::mode() != races::Mode::kOff &&
         !races::was_downloaded_whole(block);
}

}  // namespace

void bind_host_access(pybind11::module_& module) {
  module.def("any_download", &races::pinned_copies::any_download);
  module.def("is_pinned_array",
             [](pybind11::handle array) { return block_of_array(array) != nullptr; });
  module.def("needs_checked_array", &needs_checked_array);
  define(module, "check_array_access", &check_array_access);
  define(module, "check_tensor_read", &check_tensor_read);
  define(module, "report_outstanding_races", &races::report_outstanding);
  define(module, "report_races_at_exit", &races::report_at_exit);
}

}  // namespace foothill::bindings
