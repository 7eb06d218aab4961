#include "vendor_ops/kernels.h"

#include <ATen/EmptyTensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/CallOnce.h>

#include <memory>
#include <utility>

#include "execute/operator.h"

namespace foothill::vendor_ops {
namespace {

at::Tensor meta_tensor(const Shape& shape) {
  if (shape.dtype == at::ScalarType::Undefined) {
    return {};
  }
  return at::detail::empty_symint_meta(shape.sizes, shape.dtype, at::kStrided,
                                       c10::Device(c10::kMeta), {}, {});
}

/// The result as it was promised, alone in a storage of its own size, so that it can be adopted.
at::Tensor conformed(at::Tensor result, const Shape& shape) {
  if (shape.dtype == at::ScalarType::Undefined) {
    return {};
  }
  const bool fits = result.scalar_type() == shape.dtype && result.is_contiguous() &&
                    result.use_count() == 1 && result.storage().use_count() == 1 &&
                    result.storage().nbytes() == result.nbytes();
  if (!fits) {
    result =
        result.to(shape.dtype, /*non_blocking=*/false, /*copy=*/true, at::MemoryFormat::Contiguous);
  }
  return result.view_symint(shape.sizes);
}

Stack results_of(const Definition& definition, const c10::FunctionSchema& schema,
                 const Arguments& args, Tensors tensors, bool on_device) {
  if (!schema.returns().empty() && schema.returns()[0].type()->kind() == c10::TypeKind::ListType) {
    return {c10::IValue(std::move(tensors))};
  }
  Stack results(std::make_move_iterator(tensors.begin()), std::make_move_iterator(tensors.end()));
  if (definition.integers != nullptr) {
    const Stack integers = definition.integers(args, on_device);
    results.insert(results.end(), integers.begin(), integers.end());
  }
  return results;
}

Stack meta_results(const Definition& definition, const c10::FunctionSchema& schema,
                   const Arguments& args, bool on_device) {
  Tensors tensors;
  for (const Shape& shape : definition.infer(args)) {
    tensors.push_back(meta_tensor(shape));
  }
  return results_of(definition, schema, args, std::move(tensors), on_device);
}

class MetaKernel final : public c10::OperatorKernel {
 public:
  explicit MetaKernel(const Definition& definition) : definition_(definition) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet /*keys*/, Stack* stack) const {
    const Arguments args(op.schema(), top(*stack, op.schema()));
    finish(*stack, op.schema(), meta_results(definition_, op.schema(), args, /*on_device=*/false));
  }

 private:
  const Definition& definition_;
};

class VendorOperator final : public execute::Operator {
 public:
  VendorOperator(const c10::OperatorHandle& op, const Definition& definition)
      : Operator(rules::OpInfo(op, kRecord)), definition_(definition) {}

  void compute(Stack& stack, int /*level*/) const override {
    const Arguments args(info.schema, top(stack, info.schema));
    const Shapes shapes = definition_.infer(args);
    Tensors tensors = definition_.compute(args);
    for (std::size_t index = 0; index < shapes.size(); ++index) {
      tensors.at(index) = conformed(std::move(tensors.at(index)), shapes[index]);
    }
    finish(stack, info.schema,
           results_of(definition_, info.schema, args, std::move(tensors), /*on_device=*/true));
  }

  Stack infer(const Stack& arguments) const override {
    Stack values = arguments;
    return meta_results(definition_, info.schema, Arguments(info.schema, values),
                        /*on_device=*/true);
  }

 private:
  static constexpr rules::OpRecord kRecord{};

  const Definition& definition_;
};

/// Submits the whole op as one task.
class DeviceKernel final : public c10::OperatorKernel {
 public:
  explicit DeviceKernel(const Definition& definition) : definition_(definition) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet /*keys*/, Stack* stack) {
    c10::call_once(made_, [&] { op_ = std::make_shared<VendorOperator>(op, definition_); });
    const std::span<c10::IValue> values = top(*stack, op.schema());
    Arguments args(op.schema(), values);
    definition_.infer(args);
    definition_.admit(args);
    Tensors written;
    for (std::size_t index = 0; index < values.size(); ++index) {
      if (op_->info.arguments[index].may_be_written) {
        written.push_back(values[index].toTensor());
      }
    }
    execute::run(op_, *stack);
    for (const at::Tensor& tensor : written) {  // PyTorch does this only for what an op returns.
      tensor.unsafeGetTensorImpl()->bump_version();
    }
  }

 private:
  const Definition& definition_;
  c10::once_flag made_;
  execute::OperatorPtr op_;
};

}  // namespace

c10::BoxedKernel device_kernel(const Definition& definition) {
  return c10::BoxedKernel::makeFromFunctor(std::make_unique<DeviceKernel>(definition));
}

c10::BoxedKernel meta_kernel(const Definition& definition) {
  return c10::BoxedKernel::makeFromFunctor(std::make_unique<MetaKernel>(definition));
}

}  // namespace foothill::vendor_ops
