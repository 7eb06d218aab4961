// The benchmark's point of comparison. Loading it replaces the device's kernels with PyTorch's own
// fallback, which copies every argument to the CPU and every result back.

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/native/CPUFallback.h>
#include <torch/library.h>

#include <algorithm>

namespace {

void fallback(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  at::native::cpu_fallback(op, stack);
}

at::Tensor copy_back(const at::Tensor& from, const at::Tensor& to) {
  return to.resize_(from.sizes()).copy_(from);
}

/// Views, factories and the like are the device's own work under any design.
bool computes(const c10::OperatorHandle& op) {
  const auto is_view = [](const c10::Argument& result) {
    return result.alias_info() != nullptr && !result.alias_info()->isWrite();
  };
  const auto is_device = [](const c10::Argument& argument) { return argument.name() == "device"; };
  return std::ranges::none_of(op.schema().returns(), is_view) &&
         std::ranges::none_of(op.schema().arguments(), is_device) &&
         !op.hasTag(at::Tag::inplace_view);
}

class Silence final : public c10::WarningHandler {
  void process(const c10::Warning& /*warning*/) override {}
};

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  Silence about_overriding;
  const c10::WarningUtils::WarningHandlerGuard guard(&about_overriding);
  library.impl("_copy_from_and_resize", TORCH_FN(copy_back));
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  for (const auto& name : dispatcher.getAllOpNamesForDispatchKey(c10::DispatchKey::CPU)) {
    const auto op = dispatcher.findOp(name);
    if (name.name.starts_with("aten::") && op && op->hasSchema() && computes(*op)) {
      library.impl(c10::toString(name).c_str(),
                   torch::CppFunction::makeFromBoxedFunction<&fallback>());
    }
  }
}
