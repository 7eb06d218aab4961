#include "aten/cpu_operator.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/zeros_like.h>

#include <algorithm>
#include <functional>

#include "aten/conversions.h"
#include "aten/emulated_ops.h"
#include "aten/half_matmul.h"
#include "aten/invariant_matmul.h"
#include "rules/saturation.h"
#include "rules/strides.h"
#include "runtime/numerics/determinism.h"

namespace foothill::aten {
namespace {

using execute::Numerics;
using execute::Stack;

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

/// Arguments like the given ones, with tensors on the meta device, or of zeros on the CPU.
Stack stand_ins(const rules::OpInfo& op, const Stack& arguments, c10::Device device) {
  using Kind = rules::OpInfo::Argument::Kind;
  Stack stack;
  for (std::size_t index = 0; index < arguments.size(); ++index) {
    const Kind kind = op.arguments[index].kind;
    if (kind == Kind::kDevice) {
      stack.emplace_back(device);
    } else if (kind == Kind::kGenerator) {
      stack.push_back(device.is_meta() ? c10::IValue() : at::detail::createCPUGenerator());
    } else {
      stack.push_back(
          execute::map_tensors(arguments[index], device.is_meta() ? on_meta : as_zeros));
    }
  }
  return stack;
}

bool is_permuted(const c10::IValue& value) {
  return value.isTensor() && value.toTensor().defined() && !value.toTensor().is_contiguous() &&
         !std::ranges::is_sorted(value.toTensor().strides(), std::greater());
}

std::optional<c10::OperatorHandle> find_out_form(const c10::OperatorHandle& op) {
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

/// See Note [Saturation]. An op that a card hands to the CPU has inf.
bool has_finite_inputs(const rules::OpInfo& op, const c10::OperatorHandle& overload,
                       const Stack& stack) {
  const auto& formal = overload.schema().arguments();
  const std::size_t inputs = formal.size() - std::ranges::count_if(formal, &c10::Argument::is_out);
  return op.fallback.empty() &&
         rules::saturation::are_finite(torch::jit::last(stack, formal.size()).slice(0, inputs));
}

rules::OpInfo info_of(const c10::OperatorHandle& op) {
  rules::OpInfo info(op);
  if (is_emulated_op(op.operator_name().name)) {
    info.fallback.clear();
  }
  return info;
}

}  // namespace

CpuOperator::CpuOperator(const c10::OperatorHandle& op, bool is_foreign)
    : Operator(info_of(op), is_foreign), op_(op), out_form_(find_out_form(op)) {}

void CpuOperator::compute(Stack& stack, Numerics numerics) const {
  call(op_, stack, numerics);
  rules::use_card_strides(info, stack);
}

Stack CpuOperator::infer(const Stack& arguments, Numerics numerics) const {
  const c10::Device device = info.has_other_strides_on_meta() ? c10::kCPU : c10::kMeta;
  Stack metas = stand_ins(info, arguments, device);
  Stack results;
  try {
    results = call_on_stand_ins(metas, device, numerics);
  } catch (const c10::NotImplementedError&) {
    // It has no meta kernel. An op whose shapes depend on values was refused before this.
    metas = stand_ins(info, arguments, c10::kCPU);
    results = call_on_stand_ins(metas, c10::kCPU, numerics);
  }
  for (std::size_t index = 0; index < arguments.size(); ++index) {
    if (info.arguments[index].is_out && arguments[index].isTensor()) {
      const at::Tensor& out = arguments[index].toTensor();
      const at::Tensor& shaped = metas[index].toTensor();
      if (out.sizes() != shaped.sizes()) {
        out.resize_(shaped.sizes()).as_strided_(shaped.sizes(), shaped.strides());
      }
    }
  }
  return results;
}

std::optional<Stack> CpuOperator::infer_without_values(const Stack& arguments,
                                                       Numerics numerics) const {
  try {
    return call_on_stand_ins(stand_ins(info, arguments, c10::kMeta), c10::kMeta, numerics);
  } catch (const c10::NotImplementedError&) {
    return std::nullopt;
  }
}

Stack CpuOperator::call_on_stand_ins(Stack stand_ins, c10::Device device, Numerics numerics) const {
  const auto kernel = [&](Stack& values) {
    if (!device.is_meta()) {
      op_.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &values);
      return;
    }
    const rules::MetaCorrection correct = info.record.meta_correction;
    const Stack given = correct != nullptr ? values : Stack();
    op_.callBoxed(values);
    if (correct != nullptr) {
      correct({.schema = info.schema, .arguments = given}, values);
    }
  };
  numerics.as_on_card ? call_converted(info, stand_ins, kernel) : kernel(stand_ins);
  rules::use_card_strides(info, stand_ins);
  return stand_ins;
}

void CpuOperator::compute_into(Stack& arguments, std::span<const at::Tensor> outputs,
                               Numerics numerics) const {
  const bool is_converted =
      numerics.as_on_card && (info.host_kernel != nullptr || may_convert(info, arguments));
  // With another layout than its inputs', a result would miss the vectorised loop, and its bits.
  const bool changes_layout = info.is_pointwise && info.has_contiguous_results &&
                              std::ranges::any_of(arguments, is_permuted);
  if (out_form_ && !outputs.empty() && !is_converted && !changes_layout) {
    arguments.emplace_back(outputs.front());
    call(*out_form_, arguments, numerics);
  } else {
    Operator::compute_into(arguments, outputs, numerics);
  }
}

void CpuOperator::call(const c10::OperatorHandle& overload, Stack& stack, Numerics numerics) const {
  const auto on_cpu = [&](Stack& values) {
    overload.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &values);
  };
  const auto kernel = [&](Stack& values) {
    const bool is_matmul = info.record.matmul != rules::Matmul::kNo;
    // The `out=` form stands in only for a call that needs no conversion.
    if (!numerics.as_on_card || overload != op_) {
      on_cpu(values);
    } else if (!is_matmul || !run_half_matmul(info, values, on_cpu)) {
      call_converted(info, values, on_cpu);
    }
  };
  const bool may_overflow = rules::saturation::is_on() && has_finite_inputs(info, overload, stack);
  if (numerics.deterministic_level >= runtime::kPositionInvariant) {
    run_invariant_matmul(overload.schema(), info.record.matmul, stack, numerics.deterministic_level,
                         kernel);
  } else {
    kernel(stack);
  }
  if (may_overflow) {
    rules::saturation::saturate(info.name, torch::jit::last(stack, info.schema.returns().size()));
  }
}

}  // namespace foothill::aten
