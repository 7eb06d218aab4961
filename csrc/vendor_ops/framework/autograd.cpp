// The autograd kernel and the backward node of an op that has a `Derivative`. PyTorch generates
// such code for its own ops; here one boxed version serves all.

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/saved_variable.h>

#include <algorithm>
#include <cctype>
#include <mutex>
#include <utility>

#include "torch_adapter/autograd.h"
#include "vendor_ops/framework/kernels.h"

namespace foothill::vendor_ops {
namespace {

namespace autograd = torch::autograd;

class Backward final : public autograd::Node {
 public:
  Backward(c10::OperatorHandle forward, const Derivative& derivative, const Tensors& inputs)
      : Node(autograd::collect_next_edges(inputs)),
        forward_(std::move(forward)),
        backward_(find_op(derivative.op)),
        derivative_(derivative) {}

  /// Call it after the results have got their gradient edges.
  void save(const Arguments& args, const Stack& results) {
    is_implemented_ =
        derivative_.not_with == nullptr || !args.tensor(derivative_.not_with).defined();
    values_ = bind_by_name(
        backward_, args,
        derivative_.save != nullptr ? derivative_.save(args, results) : std::vector<Named>());
    for (std::size_t index = 0; index < values_.size(); ++index) {
      if (values_[index].isTensor()) {
        const at::Tensor tensor = std::exchange(values_[index], {}).toTensor();
        const bool is_output = tensor.defined() && tensor.grad_fn().get() == this;
        saved_.emplace_back(index, autograd::SavedVariable(tensor, is_output));
      }
    }
  }

  autograd::variable_list apply(autograd::variable_list&& gradients) override {
    const std::scoped_lock lock(mutex_);
    TORCH_CHECK_NOT_IMPLEMENTED(is_implemented_, forward_.schema().name(), " has no gradient when ",
                                derivative_.not_with, " is given");
    autograd::variable_list results(num_outputs());
    if (std::ranges::none_of(gradients, &at::Tensor::defined)) {
      return results;
    }
    Stack stack = values_;
    for (const auto& [index, variable] : saved_) {
      if (const at::Tensor tensor = variable.unpack(getptr()); tensor.defined()) {
        stack[index] = tensor;
      }
    }
    set_gradients(stack, gradients);
    backward_.callBoxed(stack);
    for (std::size_t index = 0; index < results.size(); ++index) {
      if (task_should_compute_output(index)) {
        results[index] = stack[index].toTensor();
      }
    }
    return results;
  }

  void release_variables() override {
    const std::scoped_lock lock(mutex_);
    for (auto& [index, variable] : saved_) {
      variable.reset_data();
    }
  }

  /// NpuRmsNormBackward0 for npu::npu_rms_norm, as on a card.
  std::string name() const override {
    const std::string& op = forward_.schema().name();
    std::string name;
    for (std::size_t index = op.find("::") + 2; index < op.size(); ++index) {
      if (op[index] != '_') {
        const bool starts_word = op[index - 1] == '_' || op[index - 1] == ':';
        name += starts_word ? static_cast<char>(std::toupper(op[index])) : op[index];
      }
    }
    return name + "Backward0";
  }

 private:
  /// An unused result has no gradient. The backward op gets None for it if it can, and else zeros.
  void set_gradients(Stack& stack, const autograd::variable_list& gradients) const {
    const c10::FunctionSchema& schema = backward_.schema();
    std::size_t next = 0;
    for (const std::string_view name : derivative_.gradients) {
      if (name.empty()) {
        continue;
      }
      const int place = schema.argumentIndexWithName(name).value_or(-1);
      if (gradients[next].defined()) {
        stack.at(place) = gradients[next];
      } else if (schema.arguments().at(place).type()->kind() != c10::TypeKind::OptionalType) {
        stack.at(place) = input_metadata(next).zeros_like();
      }
      ++next;
    }
  }

  c10::OperatorHandle forward_;
  c10::OperatorHandle backward_;
  const Derivative& derivative_;
  bool is_implemented_ = true;
  /// The backward op's arguments. Its tensors are in `saved_`, where saved-tensor hooks see them.
  Stack values_;
  std::vector<std::pair<std::size_t, autograd::SavedVariable>> saved_;
};

class AutogradKernel final : public c10::OperatorKernel {
 public:
  explicit AutogradKernel(const Derivative& derivative) : derivative_(derivative) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) const {
    const std::span<c10::IValue> values = arguments_on(*stack, op.schema());
    const Arguments args(op.schema(), values);
    Tensors inputs;
    bool needs_gradient = false;
    for (const std::string_view name : derivative_.inputs) {
      if (const at::Tensor& input = inputs.emplace_back(args.tensor(name)); input.defined()) {
        TORCH_CHECK_NOT_IMPLEMENTED(!input._fw_grad(/*level=*/0).defined(),
                                    "Trying to use forward AD with ", args.op(),
                                    " that does not support it.");
        needs_gradient |= c10::GradMode::is_enabled() && input.requires_grad();
      }
    }
    const auto below_autograd = [&](Stack& call) {
      const at::AutoDispatchBelowADInplaceOrView guard;
      op.redispatchBoxed(keys & c10::after_autograd_keyset, &call);
    };
    if (!needs_gradient) {
      below_autograd(*stack);
      return;
    }
    const auto replacement = derivative_.autograd_override;
    if (auto results = replacement != nullptr ? replacement(args) : std::nullopt) {
      return_results(*stack, op.schema(), *std::move(results));
      return;
    }
    const auto node = torch_adapter::make_autograd_node<Backward>(op, derivative_, inputs);
    Stack results(values.begin(), values.end());
    below_autograd(results);
    for (std::size_t index = 0; index < derivative_.gradients.size(); ++index) {
      if (derivative_.gradients[index].empty()) {
        continue;
      }
      if (c10::IValue& result = results.at(index);
          result.isTensor() && result.toTensor().defined()) {
        autograd::create_gradient_edge(result.toTensor(), node);
      } else {
        node->add_input_metadata(autograd::Node::undefined_input());
      }
    }
    node->save(args, results);
    return_results(*stack, op.schema(), std::move(results));
  }

 private:
  const Derivative& derivative_;
};

}  // namespace

c10::BoxedKernel autograd_kernel(const Derivative& derivative) {
  return c10::BoxedKernel::makeFromFunctor(std::make_unique<AutogradKernel>(derivative));
}

}  // namespace foothill::vendor_ops
