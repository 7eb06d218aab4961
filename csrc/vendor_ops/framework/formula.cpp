// The kernel of an op that is defined by a formula. See Note [Formulas].

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/CallOnce.h>

#include <algorithm>

#include "rules/check_depth.h"
#include "rules/limits.h"
#include "vendor_ops/framework/kernels.h"

namespace foothill::vendor_ops {
namespace {

class FormulaKernel final : public c10::OperatorKernel {
 public:
  explicit FormulaKernel(const RegisteredOp& op) : op_(op) {}

  void operator()(const c10::OperatorHandle& handle, c10::DispatchKeySet /*keys*/, Stack* stack) {
    c10::call_once(made_, [&] {
      info_ = std::make_unique<rules::OpInfo>(handle, op_.name, op_.definition.accesses);
    });
    const std::span<c10::IValue> values = arguments_on(*stack, handle.schema());
    Arguments args(handle.schema(), values);
    refuse_none(args);
    const at::Tensor& first = std::ranges::find_if(values, &c10::IValue::isTensor)->toTensor();
    TORCH_CHECK_NOT_IMPLEMENTED(!first.is_cpu(), "Could not run '", args.op(),
                                "' with arguments from the 'CPU' backend.");
    if (first.is_privateuseone() && rules::checks_limits()) {
      limit_to_chip(op_.definition, args);
      if (op_.definition.validate != nullptr) {
        op_.definition.validate(args);
      }
      rules::check_limits(*info_, c10::ArrayRef<c10::IValue>(values.data(), values.size()));
    }
    const rules::CheckDepthScope unchecked(rules::CheckDepth::kExempt);
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
    return_results(*stack, handle.schema(), op_.definition.formula(args));
  }

 private:
  const RegisteredOp& op_;
  c10::once_flag made_;
  std::unique_ptr<const rules::OpInfo> info_;
};

}  // namespace

c10::BoxedKernel formula_kernel(const RegisteredOp& op) {
  return c10::BoxedKernel::makeFromFunctor(std::make_unique<FormulaKernel>(op));
}

}  // namespace foothill::vendor_ops
