// The card's foreach kernels widen bfloat16, but some keep float16. They round their factor, and
// all but `add` round the scaled term too. `addcdiv` does so only with a factor for each tensor.
// Sources: hicann/ops-nn, op_kernel in foreach/foreach_add_list, foreach_sub_list,
// foreach_addcdiv_list and foreach_addcdiv_scalar_list; the values in Ascend/op-plugin's tests.

#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>
#include <map>
#include <memory>
#include <string>

#include "aten/overrides/override.h"
#include "aten/register.h"
#include "execute/operator.h"
#include "rules/limits.h"
#include "rules/settings.h"
#include "runtime/base/context.h"
#include "runtime/base/immortal.h"
#include "runtime/findings/allowances.h"
#include "runtime/findings/limits.h"

namespace foothill::aten {
namespace {

/// `add`, `sub` or `addcdiv` of float16 tensors of one shape.
class StepwiseOperator final : public execute::Operator {
 public:
  explicit StepwiseOperator(const c10::OperatorHandle& op) : Operator(rules::OpInfo(op)) {}

  void compute(Stack& stack, execute::Numerics /*numerics*/) const override {
    const std::string_view name = info.name;
    const Stack values = torch::jit::pop(stack, info.arguments.size());
    const at::Tensor& self = values[0].toTensor();
    const at::Tensor& other = values[1].toTensor();
    const float factor = c10::Half(values.back().toScalar().toFloat());
    at::Tensor term;
    if (name.starts_with("aten::addcdiv")) {
      term = other.div(values[2].toTensor()).mul_(factor);
    } else {
      term = name.starts_with("aten::sub") ? other.mul(-factor) : other.to(at::kFloat).mul(factor);
    }
    const at::Tensor sum = self.add(term).to(at::kHalf);
    stack.emplace_back(name.ends_with('_') ? self.copy_(sum) : sum.contiguous());
  }

  Stack infer(const Stack& arguments, execute::Numerics /*numerics*/) const override {
    const at::Tensor& self = arguments[0].toTensor();
    return {self.new_empty(self.sizes(), at::kMeta)};
  }
};

/// The op on single tensors for an op such as "aten::_foreach_add_".
const execute::OperatorPtr& stepwise_operator(const std::string& foreach_op) {
  static const auto& operators = []() -> auto& {
    auto& made = runtime::immortal<std::map<std::string, execute::OperatorPtr>>();
    for (const std::string name : {"add", "add_", "sub", "sub_", "addcdiv", "addcdiv_"}) {
      made["aten::_foreach_" + name] =
          std::make_shared<StepwiseOperator>(c10::Dispatcher::singleton().findSchemaOrThrow(
              ("aten::" + name).c_str(), name.starts_with("addc") ? "" : "Tensor"));
    }
    return made;
  }();
  return operators.at(foreach_op);
}

/// Whether the card uses its foreach kernel. If not, it calls the op on each tensor.
bool is_one_half_kernel(c10::ArrayRef<c10::IValue> lists) {
  const c10::ArrayRef<c10::IValue> first = lists[0].toListRef();
  const auto alike = [](const c10::IValue& left, const c10::IValue& right) {
    const at::Tensor& one = left.toTensor();
    const at::Tensor& other = right.toTensor();
    return other.scalar_type() == at::kHalf && other.device() == one.device() &&
           other.sizes() == one.sizes() && other.strides() == one.strides();
  };
  return !first.empty() &&
         std::ranges::all_of(lists,
                             [&](const c10::IValue& list) {
                               return std::ranges::equal(first, list.toListRef(), alike);
                             }) &&
         !rules::settings::compiles_just_in_time() &&
         !runtime::current_chip().family->uses_graph_compiler;
}

/// The factor for each of `count` tensors. It is empty if PyTorch is to refuse the argument.
Stack factors_of(const c10::IValue& given, std::size_t count) {
  if (given.isScalar()) {
    Stack repeated(count, given);
    return repeated;
  }
  Stack factors;
  if (given.isList()) {
    factors = given.toListRef().vec();
  } else if (const at::Tensor& numbers = given.toTensor(); numbers.is_cpu() && numbers.dim() == 1) {
    for (const at::Tensor& number : numbers.unbind()) {
      factors.emplace_back(number.item());
    }
  }
  return factors.size() == count ? factors : Stack();
}

std::optional<Stack> round_each_step(const OverriddenCall& call) {
  const c10::ArrayRef<c10::IValue> lists = call.arguments.slice(0, call.arguments.size() - 1);
  if (!is_one_half_kernel(lists) || runtime::is_allowed(call.op.name)) {
    return std::nullopt;
  }
  const Stack factors = factors_of(call.arguments.back(), lists[0].toListRef().size());
  if (factors.empty() || std::ranges::any_of(factors, &c10::IValue::isComplexDouble)) {
    return std::nullopt;
  }
  if (rules::checks_limits()) {
    rules::check_limits(call.op, call.arguments);
  }
  const rules::CheckDepthScope unchecked(rules::CheckDepth::kExempt);
  const execute::OperatorPtr& op = stepwise_operator(call.op.schema.name());
  c10::List<at::Tensor> results;
  for (std::size_t index = 0; index < factors.size(); ++index) {
    Stack stack;
    for (const c10::IValue& list : lists) {
      stack.push_back(list.toListRef()[index]);
    }
    stack.push_back(factors[index]);
    execute::run(op, stack);
    results.push_back(std::move(stack[0]).toTensor());
  }
  if (!call.op.schema.returns().empty()) {
    return Stack{results};
  }
  for (const c10::IValue& written : lists[0].toListRef()) {  // So that autograd notices the change.
    written.toTensor().unsafeGetTensorImpl()->bump_version();
  }
  return Stack();
}

}  // namespace

void register_half_foreach(torch::Library& library) {
  register_device_override(
      library,
      "_foreach_add.List _foreach_add_.List _foreach_sub.List _foreach_sub_.List "
      "_foreach_addcdiv.ScalarList _foreach_addcdiv.Tensor _foreach_addcdiv_.ScalarList "
      "_foreach_addcdiv_.Tensor",
      round_each_step);
}

}  // namespace foothill::aten
