#include <bit>
#include <cstdint>

#include "bindings/bindings.h"
#include "runtime/base/context.h"
#include "runtime/memory/allocator.h"
#include "runtime/memory/pinned.h"

namespace foothill::bindings {
namespace {

namespace py = pybind11;
using py::literals::operator""_a;
using c10::CachingAllocator::Stat;
using c10::CachingAllocator::StatArray;

py::dict to_dict(const Stat& stat) {
  return py::dict("current"_a = stat.current, "peak"_a = stat.peak, "allocated"_a = stat.allocated,
                  "freed"_a = stat.freed);
}

py::dict to_dict(const StatArray& stats) {
  return py::dict("all"_a = to_dict(stats[0]), "small_pool"_a = to_dict(stats[1]),
                  "large_pool"_a = to_dict(stats[2]));
}

py::dict memory_stats(int device) {
  const auto stats = runtime::allocator().getDeviceStats(runtime::checked_device(device));
  py::dict result;
  result["allocation"] = to_dict(stats.allocation);
  result["segment"] = to_dict(stats.segment);
  result["active"] = to_dict(stats.active);
  result["inactive_split"] = to_dict(stats.inactive_split);
  result["allocated_bytes"] = to_dict(stats.allocated_bytes);
  result["reserved_bytes"] = to_dict(stats.reserved_bytes);
  result["active_bytes"] = to_dict(stats.active_bytes);
  result["inactive_split_bytes"] = to_dict(stats.inactive_split_bytes);
  result["requested_bytes"] = to_dict(stats.requested_bytes);
  result["oversize_allocations"] = to_dict(stats.oversize_allocations);
  result["oversize_segments"] = to_dict(stats.oversize_segments);
  result["num_alloc_retries"] = stats.num_alloc_retries;
  result["num_ooms"] = stats.num_ooms;
  result["max_split_size"] = stats.max_split_size;
  result["num_sync_all_streams"] = stats.num_sync_all_streams;
  result["num_device_alloc"] = stats.num_device_alloc;
  result["num_device_free"] = stats.num_device_free;
  result["num_oom_rejections"] = 0;  // No allocation is refused before it has been tried.
  return result;
}

py::dict host_memory_stats() {
  const torch_adapter::HostStats stats = runtime::pinned_allocator().get_stats();
  py::dict result;
  result["allocations"] = to_dict(stats.allocations);
  result["allocated_bytes"] = to_dict(stats.allocated_bytes);
  result["active_requests"] = to_dict(stats.active_requests);
  result["active_bytes"] = to_dict(stats.active_bytes);
  result["num_host_alloc"] = stats.num_host_alloc;
  result["num_host_free"] = stats.num_host_free;
  return result;
}

}  // namespace

void bind_memory(py::module_& module) {
  define(module, "memory_stats", &memory_stats);
  define(module, "reset_peak_stats",
         [](int device) { runtime::allocator().resetPeakStats(runtime::checked_device(device)); });
  define(module, "reset_accumulated_stats", [](int device) {
    runtime::allocator().resetAccumulatedStats(runtime::checked_device(device));
  });
  define(module, "memory_info", [](int device) {
    return runtime::allocator().getMemoryInfo(runtime::checked_device(device));
  });
  define(module, "empty_cache", [] { runtime::allocator().emptyCache(); });
  define(module, "memory_fraction",
         [](int device) { return runtime::memory_fraction(runtime::checked_device(device)); });
  define(module, "set_memory_fraction", [](int device, double fraction) {
    runtime::set_memory_fraction(runtime::checked_device(device), fraction);
  });

  // The vendor's name. It takes a storage's `_cdata`.
  define(module, "_storage_Use_Count", [](std::uintptr_t storage) {
    return c10::raw::weak_intrusive_ptr::use_count(std::bit_cast<c10::StorageImpl*>(storage));
  });

  define(module, "host_memory_stats", &host_memory_stats);
  define(module, "empty_host_cache", [] { runtime::pinned_allocator().empty_cache(); });
  define(module, "reset_peak_host_stats", [] { runtime::pinned_allocator().reset_peak_stats(); });
  define(module, "reset_accumulated_host_stats",
         [] { runtime::pinned_allocator().reset_accumulated_stats(); });
}

}  // namespace foothill::bindings
