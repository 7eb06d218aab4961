#include "aten/boxed.h"

#include <c10/util/CallOnce.h>

#include <memory>

#include "aten/cpu_operator.h"
#include "aten/emulated_ops.h"

namespace foothill::aten {
namespace {

class BoxedKernel final : public c10::OperatorKernel {
 public:
  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet /*keys*/,
                  torch::jit::Stack* stack) {
    // On first use: making a thousand at start-up would slow down `import torch`.
    c10::call_once(made_, [&] { op_ = std::make_shared<CpuOperator>(op); });
    execute::run(op_, *stack);
  }

 private:
  c10::once_flag made_;
  execute::OperatorPtr op_;
};

void fallback(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  TORCH_CHECK_NOT_IMPLEMENTED(op.hasKernelForDispatchKey(c10::DispatchKey::CPU), "foothill: '",
                              op.operator_name(),
                              "' has no kernel for npu, and none for the CPU to stand in for it");
  const bool is_foreign = !is_emulated_op(op.operator_name().name);
  // Not cached: another library may redefine its op at any time.
  execute::run(std::make_shared<CpuOperator>(op, is_foreign), *stack);
}

}  // namespace

c10::BoxedKernel boxed_kernel() {
  return c10::BoxedKernel::makeFromFunctor(std::make_unique<BoxedKernel>());
}

torch::CppFunction fallback_kernel() {
  return torch::CppFunction::makeFromBoxedFunction<&fallback>();
}

}  // namespace foothill::aten
