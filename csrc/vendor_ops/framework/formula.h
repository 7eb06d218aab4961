#pragma once

#include "rules/op_info.h"
#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"

/// Note [Formulas]
/// The shortest way to define an op: `.composite = formula<function>`, where the function calls
/// PyTorch's ops. Gradients, fake tensors and captures follow from those. The call is checked as
/// the one kernel that a card has, and its steps are exempt. Unlike a kernel's, its temporaries
/// count as the card's memory, and findings name its steps.
namespace foothill::vendor_ops {

Stack run_formula(const rules::OpInfo& op, const Arguments& args,
                  Stack (*function)(const Arguments&));
rules::OpInfo describe_formula(const Arguments& args);

/// Each function serves one overload.
template <Stack (*Function)(const Arguments&)>
Stack formula(const Arguments& args) {
  static const rules::OpInfo op = describe_formula(args);
  return run_formula(op, args, Function);
}

/// `wide`, rounded to the dtype of the argument `name`.
inline at::Tensor like(const Arguments& args, std::string_view name, const at::Tensor& wide) {
  return wide.to(args.tensor(name).scalar_type());
}

}  // namespace foothill::vendor_ops
