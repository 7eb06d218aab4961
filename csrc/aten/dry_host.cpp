#include "aten/dry_host.h"

#include <ATen/ExpandUtils.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <mutex>

#include "aten/register.h"
#include "execute/dry/task.h"

namespace foothill::aten {
namespace {

bool is_dense_on_host(const at::Tensor& tensor) {
  return tensor.is_cpu() && tensor.layout() == c10::kStrided && tensor.has_storage() &&
         !tensor.is_nested() && !tensor.is_quantized();
}

bool is_host_stand_in(const at::Tensor& tensor) {
  return is_dense_on_host(tensor) && runtime::dry::holds_stand_ins(tensor.storage());
}

/// For an in-place op. BackendSelect comes just before the CPU's kernel, and is unused by these.
template <bool kInitializes>
void unless_blank(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                  torch::jit::Stack* stack) {
  const std::size_t count = op.schema().arguments().size();
  const c10::ArrayRef<c10::IValue> arguments = torch::jit::last(*stack, count);
  const at::Tensor& self = arguments[0].toTensor();
  const at::Tensor* const other =
      count > 1 && arguments[1].isTensor() ? &arguments[1].toTensor() : nullptr;
  if (runtime::dry::is_on() && is_dense_on_host(self) &&
      (other == nullptr ||
       (is_dense_on_host(*other) && at::is_expandable_to(other->sizes(), self.sizes())))) {
    const bool is_large = execute::dry::is_large(self);
    if ((other != nullptr && is_host_stand_in(*other)) ||
        (is_large && kInitializes && self.requires_grad())) {
      runtime::dry::set_holds_stand_ins(self.storage(), true);
    }
    if (is_large && is_host_stand_in(self)) {
      torch::jit::drop(*stack, count - 1);
      return;
    }
  }
  op.redispatchBoxed(
      keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, c10::DispatchKey::BackendSelect),
      stack);
}

}  // namespace

void leave_host_parameters_blank() {
  static std::once_flag once;
  std::call_once(once, [] {
    torch::Library& library = permanent_library("aten", c10::DispatchKey::BackendSelect);
    for (const char* op : {"normal_", "uniform_", "copy_", "fill_.Scalar", "zero_"}) {
      library.impl(op, torch::CppFunction::makeFromBoxedFunction<&unless_blank<true>>());
    }
    // The later steps of `trunc_normal_`, and of scaled initialisations.
    for (const char* op : {"erfinv_", "mul_.Tensor", "div_.Tensor", "add_.Tensor", "clamp_"}) {
      library.impl(op, torch::CppFunction::makeFromBoxedFunction<&unless_blank<false>>());
    }
  });
}

}  // namespace foothill::aten
