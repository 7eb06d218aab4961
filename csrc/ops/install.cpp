#include "ops/install.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <array>
#include <mutex>

#include "ops/host/boxed.h"
#include "ops/register.h"
#include "runtime/backend/install.h"
#include "runtime/base/immortal.h"
#include "runtime/graphs/graph.h"
#include "runtime/streams/submit.h"

namespace foothill::ops {
namespace {

constexpr auto kNpuKey = c10::DispatchKey::PrivateUse1;

// Composite ops that go to the CPU whole, since they take another path on another device, or
// refuse it, or read its memory themselves.
constexpr auto kWholeComposites = std::to_array<const char*>({
    "aten::convolution",
    "aten::_convolution",
    "aten::convolution_backward",
    "aten::conj_physical_",
    "aten::mode.values",
    "aten::mkldnn_convolution",
    "aten::_nnpack_spatial_convolution",
    "aten::_grid_sampler_2d_cpu_fallback",
    "aten::_grid_sampler_2d_cpu_fallback_backward",
});

/// One kernel per op, since a backend fallback would lose to an op's composite kernel.
void register_remaining_ops(torch::Library& library) {
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name :
       dispatcher.getAllOpNamesForDispatchKey(c10::DispatchKey::CPU)) {
    const auto op = name.name.starts_with("aten::") ? dispatcher.findOp(name) : std::nullopt;
    if (op && !op->hasKernelForDispatchKey(kNpuKey)) {
      library.impl(c10::toString(name).c_str(), host_kernel());
    }
  }
  for (const char* name : kWholeComposites) {
    library.impl(name, host_kernel());
  }
}

void install_once() {
  c10::register_privateuse1_backend("npu");
  runtime::install_graphs();
  runtime::install_guard();
  runtime::install_hooks();
  runtime::adopt_thread();

  torch::Library& aten = permanent_library("aten", kNpuKey);
  register_metadata_ops(aten);
  register_copies(aten);
  register_dropout(aten);
  register_rnn_cells(aten);
  register_sync_batch_norm(aten);
  register_wider_dtypes(aten);
  register_attention(aten);
  register_unsupported_layouts(aten);
  register_frequent_ops(aten);
  register_remaining_ops(aten);
  permanent_library("_", kNpuKey).fallback(host_fallback());
  register_autocast();
  register_fused_ops();
}

}  // namespace

torch::Library& permanent_library(const char* ns, c10::DispatchKey key) {
  return runtime::immortal<torch::Library>(torch::Library::IMPL, ns, key, __FILE__, __LINE__);
}

void install() {
  static std::once_flag once;
  std::call_once(once, install_once);
}

}  // namespace foothill::ops
