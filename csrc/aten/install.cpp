#include "aten/install.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <mutex>
#include <string>

#include "aten/boxed.h"
#include "aten/register.h"
#include "rules/native_ops.h"
#include "rules/table.h"
#include "runtime/backend/install.h"
#include "runtime/base/immortal.h"
#include "runtime/streams/submit.h"

namespace foothill::aten {
namespace {

constexpr auto kNpuKey = c10::DispatchKey::PrivateUse1;

/// One kernel per op, since a backend fallback would lose to an op's composite kernel.
void register_remaining_ops(torch::Library& library) {
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name :
       dispatcher.getRegistrationsForDispatchKey(c10::DispatchKey::CPU)) {
    const auto op = name.name.starts_with("aten::") ? dispatcher.findOp(name) : std::nullopt;
    if (op && !op->hasKernelForDispatchKey(kNpuKey)) {
      library.impl(c10::toString(name).c_str(),
                   torch::CppFunction::makeFromBoxedKernel(boxed_kernel()));
    }
  }
  for (const rules::OpRecord& record : rules::records()) {
    if (record.route == rules::Route::kWholeOnCpu) {
      for (const std::string_view overload : rules::words_of(record.overloads)) {
        const auto op = rules::find_aten_op(overload);
        if (op && !op->hasKernelForDispatchKey(kNpuKey)) {
          library.impl(std::string(overload).c_str(),
                       torch::CppFunction::makeFromBoxedKernel(boxed_kernel()));
        }
      }
    }
  }
}

void install_once() {
  c10::register_privateuse1_backend("npu");
  runtime::install_guard();
  runtime::install_hooks();
  runtime::install_memory_observers();
  runtime::adopt_thread();

  torch::Library& aten = permanent_library("aten", kNpuKey);
  register_metadata_ops(aten);
  register_copies(aten);
  register_dropout(aten);
  register_pooling(aten);
  register_packed_sequences(aten);
  register_indexing(aten);
  register_dtype_overrides(aten);
  register_half_foreach(aten);
  register_rnn_cells(aten);
  register_sync_batch_norm(aten);
  register_wider_dtypes(aten);
  register_scaled_matmul(aten);
  register_padding(aten);
  register_attention(aten);
  register_unsupported_layouts(aten);
  register_frequent_ops(aten);
  register_remaining_ops(aten);
  permanent_library("_", kNpuKey).fallback(fallback_kernel());
  register_sparse_ops();
  register_autocast();
}

}  // namespace

torch::Library& permanent_library(const char* ns, c10::DispatchKey key) {
  return runtime::immortal<torch::Library>(torch::Library::IMPL, ns, key, __FILE__, __LINE__);
}

void install() {
  static std::once_flag once;
  std::call_once(once, install_once);
}

}  // namespace foothill::aten
