#include "ops/host/recording.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/zeros_like.h>

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "ops/host/alias.h"
#include "ops/host/products.h"
#include "runtime/memory/lending.h"
#include "runtime/numerics/determinism.h"
#include "runtime/numerics/generator.h"

namespace foothill::ops {
namespace {

using Kind = Plan::Argument::Kind;
using torch::jit::Stack;

std::vector<at::Tensor> tensors_in(c10::ArrayRef<c10::IValue> values) {
  std::vector<at::Tensor> tensors;
  for (const c10::IValue& value : values) {
    map_tensors(value, [&](const at::Tensor& tensor) { return tensors.emplace_back(tensor); });
  }
  return tensors;
}

at::Tensor on_meta(const at::Tensor& tensor) {
  if (!tensor.defined() || tensor.unsafeGetTensorImpl()->is_wrapped_number()) {
    return tensor;
  }
  return at::detail::empty_strided_meta(tensor.sizes(), tensor.strides(), tensor.scalar_type());
}

at::Tensor as_zeros(const at::Tensor& tensor) {
  const bool as_it_is = !tensor.defined() || tensor.unsafeGetTensorImpl()->is_wrapped_number();
  return as_it_is ? tensor : at::zeros_like(tensor);
}

bool makes_results(const c10::FunctionSchema& schema) {
  return std::ranges::any_of(schema.returns(),
                             [](const c10::Argument& result) { return !result.alias_info(); });
}

Stack stand_ins(const Plan& plan, const Stack& arguments, c10::Device device) {
  Stack stack;
  for (std::size_t index = 0; index < arguments.size(); ++index) {
    const Kind kind = plan.arguments[index].kind;
    if (kind == Kind::kDevice) {
      stack.emplace_back(device);
    } else if (kind == Kind::kGenerator) {
      stack.push_back(device.is_meta() ? c10::IValue() : at::detail::createCPUGenerator());
    } else {
      stack.push_back(map_tensors(arguments[index], device.is_meta() ? on_meta : as_zeros));
    }
  }
  return stack;
}

/// Runs the meta kernel, gives `out=` arguments their shapes, and returns the meta results.
Stack infer(const Plan& plan, const c10::OperatorHandle& op, const Stack& arguments) {
  Stack metas = stand_ins(plan, arguments, c10::kMeta);
  Stack results = metas;
  try {
    op.callBoxed(results);
  } catch (const c10::NotImplementedError&) {
    // It has no meta kernel. An op whose shapes depend on values was refused before this.
    results = metas = stand_ins(plan, arguments, c10::kCPU);
    op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &results);
  }
  for (std::size_t index = 0; index < arguments.size(); ++index) {
    if (op.schema().arguments()[index].is_out() && arguments[index].isTensor()) {
      const at::Tensor& out = arguments[index].toTensor();
      const at::Tensor& shaped = metas[index].toTensor();
      if (out.sizes() != shaped.sizes()) {
        out.resize_(shaped.sizes()).as_strided_(shaped.sizes(), shaped.strides());
      }
    }
  }
  return results;
}

/// The overload that writes the op's one result where it is told to, which saves a copy.
std::optional<c10::OperatorHandle> out_form(const c10::OperatorHandle& op) {
  const auto& arguments = op.schema().arguments();
  // The two overloads of such an op share one kernel, and so give the same bits.
  const bool is_structured =
      op.hasKernelForDispatchKey(c10::DispatchKey::CompositeExplicitAutogradNonFunctional);
  if (op.schema().returns().size() != 1 || !(is_structured || op.hasTag(at::Tag::pointwise))) {
    return std::nullopt;
  }
  // A loss first grows its `out` to hold every element's term.
  if (op.schema().argumentIndexWithName("reduction")) {
    return std::nullopt;
  }
  const auto same = [](const c10::Argument& left, const c10::Argument& right) {
    return left.name() == right.name() && *left.type() == *right.type();
  };
  for (const std::string& overload : {op.schema().overload_name() + "_out", std::string("out")}) {
    const auto found = c10::Dispatcher::singleton().findSchema({op.schema().name(), overload});
    if (found && found->hasKernelForDispatchKey(c10::DispatchKey::CPU) &&
        found->schema().arguments().size() == arguments.size() + 1 &&
        std::equal(arguments.begin(), arguments.end(), found->schema().arguments().begin(), same)) {
      return found;
    }
  }
  return std::nullopt;
}

void fill(const Plan& plan, const std::vector<at::Tensor>& targets, const Stack& results) {
  const std::vector<at::Tensor> computed = tensors_in(results);
  for (std::size_t index = 0; index < targets.size(); ++index) {
    // Some kernels leave out a result that their backward does not need, on one device or another.
    const at::Tensor& target = targets[index];
    const at::Tensor& value = computed.at(index);
    if (target.defined() && value.defined() && target.numel() > 0 && value.numel() > 0) {
      TORCH_CHECK(target.sizes() == value.sizes(), "foothill: cannot replay ", plan.name,
                  ": its meta kernel promised a result of shape ", target.sizes(),
                  ", and the CPU's gave ", value.sizes());
      target.copy_(value);
    }
  }
}

}  // namespace

c10::IValue map_tensors(const c10::IValue& value,
                        c10::function_ref<at::Tensor(const at::Tensor&)> change) {
  if (value.isTensor()) {
    return change(value.toTensor());
  }
  if (!value.isList()) {
    return value;
  }
  c10::impl::GenericList list(value.toList().elementType());
  list.reserve(value.toListRef().size());
  for (const c10::IValue& element : value.toListRef()) {
    list.push_back(map_tensors(element, change));
  }
  return list;
}

void call_cpu_kernel(const Plan& plan, const c10::OperatorHandle& op, Stack& stack,
                     c10::DeviceIndex device, int level) {
  if (plan.generator) {
    c10::IValue& value = torch::jit::peek(stack, *plan.generator, op.schema().arguments().size());
    value = runtime::draw_host_generator(value.toOptional<at::Generator>(), device);
  }
  if (plan.is_product && level >= runtime::kPositionInvariant) {
    run_invariant_product(op, stack, level);
  } else {
    op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &stack);
  }
}

runtime::Step record_cpu_kernel(const Plan& plan, const c10::OperatorHandle& op, Stack& stack,
                                HostCall& call, int level) {
  Stack arguments = torch::jit::pop(stack, plan.arguments.size());
  for (c10::IValue& value : arguments) {
    // A scalar on the host is captured by its value.
    value = map_tensors(value, [&](const at::Tensor& tensor) {
      const bool as_it_is = !tensor.defined() || call.is_alias(tensor) ||
                            tensor.unsafeGetTensorImpl()->is_wrapped_number();
      return as_it_is ? tensor : tensor.clone();
    });
  }

  const auto& schema = op.schema();
  const bool has_outs = std::ranges::any_of(schema.arguments(), &c10::Argument::is_out);
  const Stack shapes = makes_results(schema) || has_outs ? infer(plan, op, arguments) : Stack();
  std::vector<at::Tensor> targets;
  for (std::size_t index = 0; index < schema.returns().size(); ++index) {
    const c10::AliasInfo* alias = schema.returns()[index].alias_info();
    if (alias == nullptr) {
      stack.push_back(map_tensors(shapes[index], [&](const at::Tensor& meta) {
        const at::Tensor result = meta.defined() ? call.allocate_result(meta) : meta;
        targets.push_back(meta.defined() ? frozen(result, c10::kCPU) : meta);
        return result;
      }));
      continue;
    }
    const auto written = std::ranges::find_if(schema.arguments(), [alias](const auto& argument) {
      return argument.alias_info() != nullptr && *argument.alias_info() == *alias;
    });
    stack.push_back(arguments.at(written - schema.arguments().begin()));
    targets.emplace_back();
  }

  c10::OperatorHandle kernel = op;
  if (const auto direct = makes_results(schema) ? out_form(op) : std::nullopt) {
    kernel = *direct;
    arguments.emplace_back(targets.front());
    targets.clear();
  }
  const c10::DeviceIndex device = call.stream().device_index();
  return [&plan, kernel, arguments, targets, device, level](c10::Stream stream) {
    const KernelScope scope;
    const runtime::Lending lending(stream);
    Stack work = arguments;
    call_cpu_kernel(plan, kernel, work, device, level);
    if (!targets.empty()) {
      fill(plan, targets, work);
    }
  };
}

}  // namespace foothill::ops
