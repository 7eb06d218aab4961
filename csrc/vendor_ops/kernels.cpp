#include "vendor_ops/kernels.h"

#include <ATen/EmptyTensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/CallOnce.h>

#include <memory>
#include <utility>

#include "ops/aclnn/run.h"
#include "ops/host/alias.h"
#include "ops/host/call.h"
#include "ops/host/recording.h"
#include "runtime/base/context.h"
#include "runtime/memory/lending.h"

namespace foothill::ops::fused {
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

class MetaKernel final : public c10::OperatorKernel {
 public:
  explicit MetaKernel(const Definition& definition) : definition_(definition) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet /*keys*/, Stack* stack) const {
    const Arguments args(op.schema(), top(*stack, op.schema()));
    Tensors tensors;
    for (const Shape& shape : definition_.infer(args)) {
      tensors.push_back(meta_tensor(shape));
    }
    finish(*stack, op.schema(),
           results_of(definition_, op.schema(), args, std::move(tensors), /*on_device=*/false));
  }

 private:
  const Definition& definition_;
};

/// Submits the whole op as one task.
class DeviceKernel final : public c10::OperatorKernel {
 public:
  explicit DeviceKernel(const Definition& definition) : definition_(definition) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet /*keys*/, Stack* stack) {
    c10::call_once(planned_, [&] { plan_ = std::make_unique<Plan>(op); });
    const c10::FunctionSchema& schema = op.schema();
    const std::span<c10::IValue> values = top(*stack, schema);
    Arguments args(schema, values);
    const Shapes shapes = definition_.infer(args);
    definition_.admit(args);
    if (!runtime::is_emulated() && aclnn::run(schema, *stack)) {
      return;
    }

    HostCall call(*plan_);
    Stack aliases;
    for (std::size_t index = 0; index < values.size(); ++index) {
      const auto alias = [&](const at::Tensor& tensor) { return call.argument(index, tensor); };
      const bool has_tensors = plan_->arguments[index].kind == Plan::Argument::Kind::kTensors;
      aliases.push_back(has_tensors ? map_tensors(values[index], alias) : values[index]);
    }
    call.prepare();
    for (std::size_t index = 0; index < values.size(); ++index) {
      if (plan_->arguments[index].written) {  // PyTorch does this only for what an op returns.
        values[index].toTensor().unsafeGetTensorImpl()->bump_version();
      }
    }

    Tensors results;
    const auto compute = [&] {
      results = definition_.compute(Arguments(schema, aliases));
      for (std::size_t index = 0; index < shapes.size(); ++index) {
        results.at(index) = conformed(std::move(results.at(index)), shapes[index]);
      }
    };
    const auto collect = [&] {
      for (at::Tensor& result : results) {
        result = call.result(std::move(result));
      }
    };
    const auto record = [&] {
      for (const Shape& shape : shapes) {
        const at::Tensor like = meta_tensor(shape);
        results.push_back(like.defined() ? call.allocate_result(like) : like);
      }
      return replay(schema, aliases, results);
    };
    call.run(compute, collect, record);
    finish(*stack, schema,
           results_of(definition_, schema, args, std::move(results), /*on_device=*/true));
  }

 private:
  runtime::Step replay(const c10::FunctionSchema& schema, const Stack& aliases,
                       const Tensors& results) const {
    Tensors targets;
    for (const at::Tensor& result : results) {
      targets.push_back(result.defined() ? frozen(result, c10::kCPU) : result);
    }
    return [compute = definition_.compute, &schema, aliases, targets](c10::Stream stream) {
      const KernelScope scope;
      const runtime::Lending lending(stream);
      Stack values = aliases;
      const Tensors computed = compute(Arguments(schema, values));
      for (std::size_t index = 0; index < targets.size(); ++index) {
        if (const at::Tensor& target = targets[index]; target.defined()) {
          target.copy_(computed.at(index).reshape(target.sizes()));
        }
      }
    };
  }

  const Definition& definition_;
  c10::once_flag planned_;
  std::unique_ptr<Plan> plan_;
};

}  // namespace

c10::BoxedKernel device_kernel(const Definition& definition) {
  return c10::BoxedKernel::makeFromFunctor(std::make_unique<DeviceKernel>(definition));
}

c10::BoxedKernel meta_kernel(const Definition& definition) {
  return c10::BoxedKernel::makeFromFunctor(std::make_unique<MetaKernel>(definition));
}

}  // namespace foothill::ops::fused
