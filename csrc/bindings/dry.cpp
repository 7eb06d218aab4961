// The dry run, and who holds a card's memory.

#include <bit>
#include <string>
#include <unordered_map>
#include <utility>

#include "aten/dry_host.h"
#include "bindings/bindings.h"
#include "execute/dry/task.h"
#include "runtime/base/context.h"
#include "runtime/base/interpreter.h"
#include "runtime/dry/counts.h"
#include "runtime/dry/ledger.h"
#include "runtime/findings/journal.h"
#include "runtime/memory/holders.h"

namespace foothill::bindings {
namespace {

namespace py = pybind11;
namespace ledger = runtime::dry::ledger;
using py::literals::operator""_a;

bool forget_python_error() {
  const py::gil_scoped_acquire gil;
  try {
    throw;
  } catch (const py::error_already_set& error) {
    return error.matches(PyExc_Exception);
  } catch (const std::exception&) {
    if (PyErr_Occurred() != nullptr && PyErr_ExceptionMatches(PyExc_Exception) == 0) {
      return false;
    }
    PyErr_Clear();
    return true;
  }
}

void configure_dry_run(std::size_t threshold, bool passes_a_full_card) {
  runtime::dry::configure(threshold, passes_a_full_card);
  if (threshold > 0) {
    aten::leave_host_parameters_blank();
  }
}

/// Whether a tensor's values were not computed. For a large one on the host, whether they may not
/// have been: the CPU's ops do not pass the mark on.
bool is_stand_in(const at::Tensor& tensor) {
  if (!runtime::dry::is_on() || !tensor.has_storage() || tensor.numel() == 0) {
    return false;
  }
  if (tensor.device().type() == runtime::kNpu) {
    return execute::dry::is_large(tensor) ||
           runtime::dry::contents_of(tensor.storage().data()).stand_in;
  }
  return runtime::dry::holds_stand_ins(tensor.storage()) ||
         (tensor.is_cpu() && execute::dry::is_large(tensor) &&
          runtime::dry::has_reached_the_host());
}

/// The address of the block that a tensor lies in, or 0 unless it is on a card.
std::uintptr_t block_of(const at::Tensor& tensor) {
  const bool has_block = tensor.device().type() == runtime::kNpu && tensor.has_storage();
  return has_block ? std::bit_cast<std::uintptr_t>(tensor.storage().data()) : 0;
}

py::tuple line_of(runtime::Site site) {
  const runtime::SourceLine source = runtime::interpreter().locate(site);
  return py::make_tuple(source.file, source.line);
}

py::dict settle_ledger() {
  py::dict cards;
  for (const auto& [device, summary] : ledger::settle()) {
    py::list holders;
    for (const auto& [key, holding] : summary.holders) {
      holders.append(py::make_tuple(static_cast<int>(key.first), line_of(key.second), holding.bytes,
                                    holding.blocks));
    }
    py::list timeline;
    for (const auto& [bytes, reserved] : summary.timeline) {
      timeline.append(py::make_tuple(bytes[0], bytes[1], bytes[2], bytes[3], reserved));
    }
    cards[py::int_(device)] = py::dict(
        "peak_allocated"_a = summary.peak_allocated, "peak_reserved"_a = summary.peak_reserved,
        "shortfalls"_a = summary.shortfalls, "first_shortfall"_a = summary.first_shortfall,
        "holders"_a = holders, "timeline"_a = timeline);
  }
  return cards;
}

py::tuple take_counts() {
  const runtime::dry::Counts counts = runtime::dry::take_counts();
  py::list collectives;
  for (const auto& [key, traffic] : counts.collectives) {
    collectives.append(py::make_tuple(key.first, key.second, traffic.calls, traffic.bytes));
  }
  return py::make_tuple(counts.flops, collectives);
}

py::list list_live_blocks(int device) {
  std::unordered_map<runtime::Site, py::object> lines;
  py::list blocks;
  for (const auto& [data, size, site] : runtime::live_blocks(runtime::checked_device(device))) {
    py::object& line = lines[site];
    line = line ? line : line_of(site);
    blocks.append(py::make_tuple(std::bit_cast<std::uintptr_t>(data), size, line));
  }
  return blocks;
}

std::string describe_holders(c10::DeviceIndex device) {
  const py::gil_scoped_acquire gil;
  try {
    const py::module_ holders = py::module_::import("foothill.sizing.holders");
    return holders.attr("describe")(static_cast<int>(device)).cast<std::string>();
  } catch (const py::error_already_set& error) {  // The full card is what the program must hear of.
    return c10::str("\nfoothill: cannot list who holds the memory: ", error.what());
  }
}

}  // namespace

void bind_dry_run(py::module_& module) {
  runtime::dry::set_error_filter(forget_python_error);
  runtime::describe_holders_with(describe_holders);
  define(module, "configure_dry_run", &configure_dry_run);
  define(module, "dry_threshold", [] { return runtime::dry::threshold(); });
  define(module, "is_stand_in", &is_stand_in);
  define(module, "host_has_stand_ins", [] { return runtime::dry::has_reached_the_host(); });
  define(module, "note_uncomputed", [](const std::string& op, const std::string& detail) {
    runtime::journal::note(runtime::journal::Kind::kUncomputed, op, detail);
  });
  define(module, "block_of", &block_of);
  define(module, "assign_role", [](std::uintptr_t block, int role) {
    ledger::assign(std::bit_cast<const void*>(block), static_cast<ledger::Role>(role));
  });
  define(module, "settle_ledger", &settle_ledger);
  define(module, "take_counts", &take_counts);
  define(module, "live_blocks", &list_live_blocks);
}

}  // namespace foothill::bindings
