#include <bit>
#include <cstdint>
#include <memory>
#include <optional>
#include <thread>
#include <utility>

#include "bindings/bindings.h"
#include "execute/alias.h"
#include "rules/formats.h"
#include "runtime/base/context.h"
#include "runtime/memory/allocator.h"
#include "runtime/memory/keep_mapped.h"
#include "runtime/memory/pinned.h"
#include "runtime/memory/pools.h"
#include "runtime/memory/settings.h"
#include "runtime/streams/stream.h"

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

py::dict to_dict(const runtime::SegmentSnapshot& segment) {
  std::size_t total = 0;
  std::size_t allocated = 0;
  std::size_t active = 0;
  std::size_t requested = 0;
  py::list blocks;
  for (const runtime::SegmentSnapshot::Block& block : segment.blocks) {
    total += block.size;
    allocated += block.allocated ? block.size : 0;
    active += block.active ? block.size : 0;
    requested += block.requested;
    const char* const not_allocated = block.active ? "active_pending_free" : "inactive";
    blocks.append(py::dict("address"_a = std::bit_cast<std::uintptr_t>(block.data),
                           "size"_a = block.size, "requested_size"_a = block.requested,
                           "state"_a = block.allocated ? "active_allocated" : not_allocated,
                           "frames"_a = py::list()));
  }
  return py::dict("device"_a = static_cast<int>(segment.stream.device_index()),
                  "address"_a = std::bit_cast<std::uintptr_t>(segment.blocks.front().data),
                  "total_size"_a = total, "allocated_size"_a = allocated, "active_size"_a = active,
                  "requested_size"_a = requested,
                  "stream"_a = std::bit_cast<std::uintptr_t>(runtime::handle(segment.stream)),
                  "segment_type"_a = segment.small ? "small" : "large",
                  "segment_pool_id"_a = segment.pool,
                  "is_expandable"_a = runtime::is_expandable(segment.blocks.front().data),
                  "frames"_a = py::list(), "blocks"_a = blocks);
}

/// Sends the calling thread's allocations on one card to a pool, until `end`.
class ThreadRoute {
 public:
  ThreadRoute(runtime::PoolId pool, int device) {
    const auto filter = [device = runtime::checked_device(device),
                         thread = std::this_thread::get_id()](c10::Stream stream) {
      return stream.device_index() == device && std::this_thread::get_id() == thread;
    };
    route_.emplace(pool_.emplace(std::move(pool)), filter);
  }

  void end() {
    route_.reset();
    pool_.reset();
  }

 private:
  std::optional<runtime::Pool> pool_;
  std::optional<runtime::PoolRoute> route_;
};

/// A tensor on the same bytes that does not keep them allocated. It does keep them mapped: a card
/// reports a use of released memory as an error, but the host would crash.
at::Tensor weak_ref_tensor(const at::Tensor& tensor) {
  struct Keeper {
    explicit Keeper(check::Range bytes) : access{.bytes = check::Footprint(bytes)} {}

    check::Access access;
    runtime::KeepMapped keep{{&access, 1}};
  };
  TORCH_CHECK(tensor.device().type() == runtime::kNpu,
              "_weak_ref_tensor needs a tensor on npu, but got one on ", tensor.device());
  at::Tensor weak = execute::by_address(tensor, tensor.device());
  const c10::Storage& storage = weak.storage();
  if (storage.nbytes() > 0) {
    auto keeper = std::make_unique<Keeper>(check::Range::of(storage.data(), storage.nbytes()));
    const auto drop = [](void* context) {
      const std::unique_ptr<Keeper> owned(static_cast<Keeper*>(context));
    };
    storage.set_data_ptr_noswap({storage.mutable_data(), keeper.release(), drop, tensor.device()});
  }
  rules::formats::copy_label(tensor.storage(), storage);
  return weak;
}

void bind_pools(py::module_& module) {
  py::class_<runtime::Pool>(module, "Pool")
      .def(py::init<runtime::PoolId>())
      .def("index", &runtime::Pool::index)
      .def("use_count", &runtime::Pool::use_count);
  define(module, "release_pool", &runtime::release_pool);
  py::class_<ThreadRoute>(module, "PoolRoute")
      .def(py::init<runtime::PoolId, int>())
      .def("end", &ThreadRoute::end);
  define(module, "memory_snapshot", [] {
    py::list segments;
    for (const runtime::SegmentSnapshot& segment : runtime::snapshot()) {
      segments.append(to_dict(segment));
    }
    return segments;
  });
}

}  // namespace

void bind_memory(py::module_& module) {
  bind_pools(module);
  define(module, "_weak_ref_tensor", &weak_ref_tensor);
  define(module, "copy_format", &rules::formats::copy_label);
  define(module, "erase_stream", [](const at::Tensor& tensor, c10::Stream stream) {
    runtime::forget_use(tensor.storage().data(), stream);
  });
  define(module, "memory_stats", &memory_stats);
  define(module, "reset_peak_stats",
         [](int device) { runtime::allocator().resetPeakStats(runtime::checked_device(device)); });
  define(module, "reset_accumulated_stats", [](int device) {
    runtime::allocator().resetAccumulatedStats(runtime::checked_device(device));
  });
  define(module, "memory_info", [](int device) {
    return runtime::allocator().getMemoryInfo(runtime::checked_device(device));
  });
  define(module, "set_allocator_settings", &runtime::set_allocator_settings);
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
