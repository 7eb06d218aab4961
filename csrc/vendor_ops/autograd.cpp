// What PyTorch generates from a derivative's formula, done at run time from a `Derivative`.

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/saved_variable.h>

#include <algorithm>
#include <cctype>
#include <mutex>
#include <utility>

#include "vendor_ops/kernels.h"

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

  void save(const Arguments& args, const Stack& results) {
    is_implemented_ = derivative_.unless == nullptr || !args.tensor(derivative_.unless).defined();
    values_ = bind_by_name(
        backward_, args,
        derivative_.keep != nullptr ? derivative_.keep(args, results) : std::vector<Named>());
    for (std::size_t index = 0; index < values_.size(); ++index) {
      if (values_[index].isTensor()) {
        const at::Tensor tensor = std::exchange(values_[index], {}).toTensor();
        const bool is_output = tensor.is_same(results[0].toTensor());
        saved_.emplace_back(index, autograd::SavedVariable(tensor, is_output));
      }
    }
  }

  autograd::variable_list apply(autograd::variable_list&& gradients) override {
    const std::scoped_lock lock(mutex_);
    TORCH_CHECK_NOT_IMPLEMENTED(is_implemented_, forward_.schema().name(), " has no gradient when ",
                                derivative_.unless, " is given");
    autograd::variable_list results(num_outputs());
    if (!gradients[0].defined()) {
      return results;
    }
    Stack stack = values_;
    for (const auto& [index, variable] : saved_) {
      if (const at::Tensor tensor = variable.unpack(getptr()); tensor.defined()) {
        stack[index] = tensor;
      }
    }
    Arguments(backward_.schema(), stack).set(derivative_.gradient, gradients[0]);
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
  c10::OperatorHandle forward_;
  c10::OperatorHandle backward_;
  const Derivative& derivative_;
  bool is_implemented_ = true;
  /// The backward op's arguments, with its tensors apart so that hooks see them.
  Stack values_;
  std::vector<std::pair<std::size_t, autograd::SavedVariable>> saved_;
};

class AutogradKernel final : public c10::OperatorKernel {
 public:
  explicit AutogradKernel(const Derivative& derivative) : derivative_(derivative) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) const {
    const std::span<c10::IValue> values = top(*stack, op.schema());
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
    if (auto results = derivative_.divert != nullptr ? derivative_.divert(args) : std::nullopt) {
      finish(*stack, op.schema(), *std::move(results));
      return;
    }
    const auto node = c10::make_intrusive<Backward>(op, derivative_, inputs);
    Stack results(values.begin(), values.end());
    below_autograd(results);
    autograd::create_gradient_edge(results[0].toTensor(), node);
    node->save(args, results);
    finish(*stack, op.schema(), std::move(results));
  }

 private:
  const Derivative& derivative_;
};

}  // namespace

c10::BoxedKernel autograd_kernel(const Derivative& derivative) {
  return c10::BoxedKernel::makeFromFunctor(std::make_unique<AutogradKernel>(derivative));
}

}  // namespace foothill::vendor_ops
