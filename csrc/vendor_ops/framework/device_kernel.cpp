#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/CallOnce.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "execute/operator.h"
#include "rules/check_depth.h"
#include "runtime/base/context.h"
#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/kernels.h"
#include "vendor_ops/framework/results.h"

namespace foothill::vendor_ops {
namespace {

/// Holds the shapes of the call that this thread is running, so that they are inferred only once.
class CallShapes {
 public:
  explicit CallShapes(Shapes shapes)
      : shapes_(std::move(shapes)), outer_(std::exchange(innermost_, &shapes_)) {}
  CallShapes(const CallShapes&) = delete;
  CallShapes& operator=(const CallShapes&) = delete;
  ~CallShapes() { innermost_ = outer_; }

  static const Shapes& current() {
    TORCH_INTERNAL_ASSERT(innermost_ != nullptr, "only compute_into may run outside its call");
    return *innermost_;
  }

 private:
  static inline thread_local const Shapes* innermost_ = nullptr;
  Shapes shapes_;
  const Shapes* outer_;
};

/// A definition, as the executors see it.
class VendorOperator final : public execute::Operator {
 public:
  VendorOperator(const c10::OperatorHandle& handle, const RegisteredOp& op)
      : Operator(rules::OpInfo(handle, op.name, op.definition.accesses)), op_(op) {}

  void compute(Stack& stack, execute::Numerics /*numerics*/) const override {
    const Arguments args = arguments(stack);
    Tensors tensors = fit_to_shapes(op_.definition.compute(args), CallShapes::current());
    return_results(stack, info.schema,
                   pack_results(op_.definition, args, std::move(tensors), /*on_device=*/true));
  }

  Stack infer(const Stack& values, execute::Numerics /*numerics*/) const override {
    Stack copy = values;
    return pack_results(op_.definition, arguments(copy), meta_tensors(CallShapes::current()),
                        /*on_device=*/true);
  }

  /// A replay comes after the call has returned.
  void compute_into(Stack& stack, std::span<const at::Tensor> outputs,
                    execute::Numerics numerics) const override {
    const CallShapes shapes(infer_shapes(op_.definition, arguments(stack)));
    Operator::compute_into(stack, outputs, numerics);
  }

 private:
  Arguments arguments(Stack& stack) const {
    return {info.schema, arguments_on(stack, info.schema), op_.name};
  }

  const RegisteredOp& op_;
};

bool is_bfloat16(const c10::IValue& value) {
  if (value.isList()) {
    return std::ranges::any_of(value.toListRef(), is_bfloat16);
  }
  return value.isTensor() && value.toTensor().defined() &&
         value.toTensor().scalar_type() == at::kBFloat16;
}

/// The tensors that a call is about to write.
Tensors written_tensors(const rules::OpInfo& info, std::span<const c10::IValue> values) {
  Tensors written;
  for (std::size_t index = 0; index < values.size(); ++index) {
    if (info.writes(index, c10::ArrayRef<c10::IValue>(values.data(), values.size()))) {
      execute::map_tensors(values[index], [&](const at::Tensor& tensor) {
        return tensor.defined() ? written.emplace_back(tensor) : tensor;
      });
    }
  }
  return written;
}

class DeviceKernel final : public c10::OperatorKernel {
 public:
  explicit DeviceKernel(const RegisteredOp& op) : op_(op) {}

  void operator()(const c10::OperatorHandle& handle, c10::DispatchKeySet /*keys*/, Stack* stack) {
    c10::call_once(made_, [&] { operator_ = std::make_shared<VendorOperator>(handle, op_); });
    const Definition& definition = op_.definition;
    Arguments args(handle.schema(), arguments_on(*stack, handle.schema()), op_.name);
    const CallShapes shapes(infer_shapes(definition, args));
    limit_to_chip(definition, args);
    const auto replacement = definition.device_override;
    if (auto results = replacement != nullptr ? replacement(args) : std::nullopt) {
      return_results(*stack, handle.schema(), *std::move(results));
      return;
    }
    if (definition.validate != nullptr) {
      definition.validate(args);
    }
    const Tensors written = written_tensors(operator_->info, args.values());
    if (definition.collective != nullptr) {
      return_results(*stack, handle.schema(), run_collective(args));
    } else {
      execute::run(operator_, *stack);
    }
    for (const at::Tensor& tensor : written) {  // So that autograd notices the change.
      tensor.unsafeGetTensorImpl()->bump_version();
    }
  }

 private:
  /// The card has one kernel for the whole op, so its parts have no limits and no gradients.
  Stack run_collective(const Arguments& args) const {
    const rules::CheckDepthScope unchecked(rules::CheckDepth::kExempt);
    const c10::impl::ExcludeDispatchKeyGuard guard(
        c10::autograd_dispatch_keyset_with_ADInplaceOrView | c10::autocast_dispatch_keyset);
    Tensors tensors = fit_to_shapes(op_.definition.collective(args), CallShapes::current());
    return pack_results(op_.definition, args, std::move(tensors), /*on_device=*/true);
  }

  const RegisteredOp& op_;
  c10::once_flag made_;
  execute::OperatorPtr operator_;
};

}  // namespace

void limit_to_chip(const Definition& definition, const Arguments& args) {
  if (!runtime::limits::enforced()) {
    return;
  }
  const chip::Chip& chip = runtime::current_chip();
  limit(args, definition.chips.empty() || runs_on(definition.chips), "this op is not supported on ",
        chip.name, ".");
  if (!chip.family->has_bfloat16) {
    for (std::size_t index = 0; index < args.values().size(); ++index) {
      limit(args, !is_bfloat16(args.values()[index]), "Tensor ",
            args.schema().arguments()[index].name(), " not implemented for DT_BFLOAT16 on ",
            chip.name, ".");
    }
  }
}

c10::BoxedKernel device_kernel(const RegisteredOp& op) {
  return c10::BoxedKernel::makeFromFunctor(std::make_unique<DeviceKernel>(op));
}

}  // namespace foothill::vendor_ops
