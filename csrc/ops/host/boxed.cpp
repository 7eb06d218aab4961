#include "ops/host/boxed.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/CallOnce.h>

#include <memory>
#include <span>
#include <utility>

#include "ops/aclnn/run.h"
#include "ops/host/call.h"
#include "ops/host/indexed.h"
#include "ops/host/recording.h"
#include "runtime/base/context.h"
#include "runtime/numerics/determinism.h"

namespace foothill::ops {
namespace {

using Kind = Plan::Argument::Kind;

/// Results are moved, not copied: only a tensor with one owner can be adopted in place.
void adopt_all(HostCall& call, c10::IValue& value) {
  if (value.isTensor()) {
    value = call.result(std::move(value).toTensor());
  } else if (value.isList()) {
    c10::impl::GenericList list = value.toList();
    for (std::size_t index = 0; index < list.size(); ++index) {
      c10::IValue element = list.extract(index);
      adopt_all(call, element);
      list.set(index, std::move(element));
    }
  }
}

void make_contiguous(std::span<c10::IValue> results) {
  for (c10::IValue& result : results) {
    if (result.toTensor().defined() && !result.toTensor().is_contiguous()) {
      result = result.toTensor().contiguous();
    }
  }
}

void run_boxed(const Plan& plan, const c10::OperatorHandle& op, torch::jit::Stack& stack) {
  if (!runtime::is_emulated() && aclnn::run(op.schema(), stack)) [[unlikely]] {
    return;
  }
  const std::size_t count = plan.arguments.size();
  const std::size_t first = stack.size() - count;
  c10::SmallVector<c10::IValue, 6> originals;
  if (plan.rules.adjustment != nullptr && has_chip_numerics()) {
    plan.rules.adjustment(std::span(stack).last(count));
  }
  HostCall call(plan);
  for (std::size_t index = 0; index < count; ++index) {
    c10::IValue& value = stack[first + index];
    if (plan.arguments[index].kind == Kind::kTensors) {
      originals.push_back(std::move(value));
      value = map_tensors(originals.back(),
                          [&](const at::Tensor& tensor) { return call.argument(index, tensor); });
    }
  }
  for (std::size_t index = 0; index < count; ++index) {
    c10::IValue& value = stack[first + index];
    if (value.isDevice() && value.toDevice().type() == runtime::kNpu) {
      call.prefer(value.toDevice());
      value = c10::Device(c10::kCPU);
    }
  }
  if (plan.waits == Plan::Waits::kWithoutOutputSize && stack.back().isNone()) {
    call.wait_for_it();
  }
  call.prepare();
  if (count > 0 && plan.arguments[0].is_indexed()) {
    const KernelScope scope;
    add_indexed_accesses(call.accesses(), plan.arguments[0], torch::jit::last(stack, count));
  }
  const int level = plan.is_product ? runtime::deterministic_level() : 0;
  const auto kernel = [&] {
    call_cpu_kernel(plan, op, stack, call.stream().device_index(), level);
    if (plan.rules.has_contiguous_results && has_chip_numerics()) {
      make_contiguous(std::span(stack).subspan(first));
    }
  };
  call.run(
      kernel,
      [&] {
        for (std::size_t index = first; index < stack.size(); ++index) {
          adopt_all(call, stack[index]);
        }
      },
      [&] { return record_cpu_kernel(plan, op, stack, call, level); });
}

class BoxedKernel final : public c10::OperatorKernel {
 public:
  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet /*keys*/,
                  torch::jit::Stack* stack) {
    // Made on first use: a thousand plans at start-up would slow down `import torch`.
    c10::call_once(planned_, [&] { plan_ = std::make_unique<Plan>(op); });
    run_boxed(*plan_, op, *stack);
  }

 private:
  c10::once_flag planned_;
  std::unique_ptr<Plan> plan_;
};

void fallback(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  TORCH_CHECK_NOT_IMPLEMENTED(op.hasKernelForDispatchKey(c10::DispatchKey::CPU), "foothill: '",
                              op.operator_name(),
                              "' has no kernel for npu, and none for the CPU to stand in for it");
  // Not cached: another library may redefine its op at any time.
  run_boxed(Plan(op), op, *stack);
}

}  // namespace

c10::BoxedKernel boxed_host_kernel() {
  return c10::BoxedKernel::makeFromFunctor(std::make_unique<BoxedKernel>());
}

torch::CppFunction host_kernel() {
  return torch::CppFunction::makeFromBoxedKernel(boxed_host_kernel());
}

torch::CppFunction host_fallback() {
  return torch::CppFunction::makeFromBoxedFunction<&fallback>();
}

}  // namespace foothill::ops
