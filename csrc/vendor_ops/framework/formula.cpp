#include "vendor_ops/framework/formula.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>

#include "rules/check_depth.h"
#include "rules/limits.h"

namespace foothill::vendor_ops {

rules::OpInfo describe_formula(const Arguments& args) {
  static constexpr rules::OpRecord kNoRecord{};
  const c10::OperatorName& name = args.schema().operator_name();
  return {
      c10::Dispatcher::singleton().findSchemaOrThrow(name.name.c_str(), name.overload_name.c_str()),
      name, kNoRecord};
}

Stack run_formula(const rules::OpInfo& op, const Arguments& args,
                  Stack (*function)(const Arguments&)) {
  const at::Tensor& first = std::ranges::find_if(args.values(), &c10::IValue::isTensor)->toTensor();
  TORCH_CHECK_NOT_IMPLEMENTED(!first.is_cpu(), "Could not run '", args.op(),
                              "' with arguments from the 'CPU' backend.");
  if (first.is_privateuseone() && rules::checks_limits()) {
    rules::check_limits(op, c10::ArrayRef<c10::IValue>(args.values().data(), args.values().size()));
  }
  const rules::CheckDepthScope unchecked(rules::CheckDepth::kExempt);
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  return function(args);
}

}  // namespace foothill::vendor_ops
