// Sources: test_softmax.py, test_renorm.py, test_native_batch_norm.py and test_cdist_backward.py in
// Ascend/op-plugin, test/test_base_ops.

#include "rules/host_kernels.h"

#include <ATen/WrapDimUtils.h>
#include <ATen/core/Tensor.h>

#include <cmath>
#include <vector>

#include "rules/adjustments.h"

namespace foothill::rules {

using torch::jit::Stack;

void softmax_to_float(Stack& stack, c10::function_ref<void(Stack&)> cpu) {
  c10::IValue& self = torch::jit::peek(stack, 0, 3);
  if (stack.back().toBool() && self.toTensor().scalar_type() == at::kHalf) {
    self = self.toTensor().to(at::kFloat);
    stack.back() = false;
  }
  cpu(stack);
}

void softmax_backward_to_half(Stack& stack, c10::function_ref<void(Stack&)> cpu) {
  const bool narrows = stack.back().toScalarType() == at::kHalf &&
                       torch::jit::peek(stack, 0, 4).toTensor().scalar_type() == at::kFloat;
  if (narrows) {
    stack.back() = at::kFloat;
  }
  cpu(stack);
  if (narrows) {
    stack.back() = stack.back().toTensor().to(at::kHalf);
  }
}

void renorm_with_p_zero(Stack& stack, c10::function_ref<void(Stack&)> cpu) {
  const c10::ArrayRef<c10::IValue> arguments = torch::jit::last(stack, 4);
  const at::Tensor self = arguments[0].toTensor();
  if (!arguments[1].toScalar().equal(0) || self.dim() < 2 || !self.is_floating_point()) {
    cpu(stack);
    return;
  }
  note_not_portable("aten::renorm", "p=0");
  const std::int64_t kept = at::maybe_wrap_dim(arguments[2].toInt(), self.dim());
  std::vector<std::int64_t> others;
  for (std::int64_t dim = 0; dim < self.dim(); ++dim) {
    if (dim != kept) {
      others.push_back(dim);
    }
  }
  const at::Scalar most = arguments[3].toScalar();
  const at::Tensor count = self.ne(0).sum(others, /*keepdim=*/true, self.scalar_type());
  const at::Tensor factor =
      count.add(1e-7).reciprocal_().mul_(most).masked_fill_(count.le(most), 1);
  torch::jit::drop(stack, 4);
  stack.emplace_back(self.mul(factor));
}

void batch_norm_with_statistics(Stack& stack, c10::function_ref<void(Stack&)> cpu) {
  const c10::ArrayRef<c10::IValue> arguments = torch::jit::last(stack, 8);
  if (arguments[5].toBool()) {
    cpu(stack);
    return;
  }
  const auto mean = arguments[3].toOptional<at::Tensor>().value_or(at::Tensor());
  const auto variance = arguments[4].toOptional<at::Tensor>().value_or(at::Tensor());
  const double epsilon = arguments[7].toDouble();
  cpu(stack);  // It refuses a call without running statistics.
  torch::jit::drop(stack, 2);
  torch::jit::push(stack, mean.clone(), variance.add(epsilon).rsqrt_());
}

void cdist_backward_of_rounded_distances(Stack& stack, c10::function_ref<void(Stack&)> cpu) {
  const c10::ArrayRef<c10::IValue> arguments = torch::jit::last(stack, 5);
  if (!std::isinf(arguments[3].toDouble())) {
    cpu(stack);
    return;
  }
  const at::Tensor gaps =
      arguments[1].toTensor().unsqueeze(-2).sub(arguments[2].toTensor().unsqueeze(-3));
  const at::Tensor reaches = gaps.abs().ge(arguments[4].toTensor().unsqueeze(-1));
  at::Tensor result = gaps.sign().mul_(reaches).mul_(arguments[0].toTensor().unsqueeze(-1)).sum(-2);
  torch::jit::drop(stack, 5);
  stack.emplace_back(std::move(result));
}

}  // namespace foothill::rules
