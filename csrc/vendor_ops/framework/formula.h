#pragma once

#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"

/// Note [Formulas]
/// The shortest way to define an op: `.formula = function`, where the function calls PyTorch's ops.
/// Gradients, fake tensors and captures follow from those. The call is checked as the one kernel
/// that a card has, and its steps are exempt. A `validate` runs first, with limits on. Unlike a
/// kernel's, its temporaries count as the card's memory, and findings name its steps.
namespace foothill::vendor_ops {

/// `wide`, rounded to the dtype of the argument `name`.
inline at::Tensor like(const Arguments& args, std::string_view name, const at::Tensor& wide) {
  return wide.to(args.tensor(name).scalar_type());
}

/// The `.out` overload of a formula with one result.
template <Formula Function>
Stack into_out(const Arguments& args) {
  const at::Tensor result = Function(args)[0].toTensor();
  return {args.tensor("out").resize__symint(result.sym_sizes()).copy_(result)};
}

}  // namespace foothill::vendor_ops
