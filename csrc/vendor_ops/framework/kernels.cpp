// The kernels that need no device.

#include "vendor_ops/framework/kernels.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/results.h"

namespace foothill::vendor_ops {
namespace {

/// PyTorch turns None for a tensor into an undefined tensor, and does not check it.
bool is_none(const c10::IValue& value) {
  return value.isNone() || (value.isTensor() && !value.toTensor().defined());
}

using KernelBody = void (*)(const RegisteredOp&, const c10::OperatorHandle&, c10::DispatchKeySet,
                            const Arguments&, Stack&);

/// Calls a function with the op and the call's arguments.
class FunctionKernel final : public c10::OperatorKernel {
 public:
  FunctionKernel(const RegisteredOp& op, KernelBody body) : op_(op), body_(body) {}

  void operator()(const c10::OperatorHandle& handle, c10::DispatchKeySet keys, Stack* stack) const {
    const c10::FunctionSchema& schema = handle.schema();
    body_(op_, handle, keys, Arguments(schema, arguments_on(*stack, schema), op_.name), *stack);
  }

 private:
  const RegisteredOp& op_;
  KernelBody body_;
};

c10::BoxedKernel function_kernel(const RegisteredOp& op, KernelBody body) {
  return c10::BoxedKernel::makeFromFunctor(std::make_unique<FunctionKernel>(op, body));
}

void check_and_redispatch(const RegisteredOp& /*op*/, const c10::OperatorHandle& handle,
                          c10::DispatchKeySet keys, const Arguments& args, Stack& stack) {
  refuse_none(args);
  constexpr c10::DispatchKeySet kBackends(c10::DispatchKeySet::FULL_AFTER,
                                          c10::DispatchKey::BackendSelect);
  handle.redispatchBoxed(keys & kBackends, &stack);
}

void run_meta(const RegisteredOp& op, const c10::OperatorHandle& /*handle*/,
              c10::DispatchKeySet /*keys*/, const Arguments& args, Stack& stack) {
  Tensors tensors = meta_tensors(infer_shapes(op.definition, args));
  return_results(stack, args.schema(),
                 pack_results(op.definition, args, std::move(tensors), /*on_device=*/false));
}

/// Calls the inner op, and puts the returned arguments among its results.
Stack call_inner_op(const RegisteredOp& op, const Arguments& args) {
  const c10::FunctionSchema& schema = args.schema();
  const Tensors out = returns_out_list(schema) ? args.tensors("out") : Tensors();
  require(args, !returns_out_list(schema) || out.size() == schema.returns().size(),
          "expected tuple of ", schema.returns().size(), " elements but got ", out.size());
  Stack results(args.values().begin(), args.values().end());
  c10::Dispatcher::singleton()
      .findSchemaOrThrow(op.kernel_name.name.c_str(), op.kernel_name.overload_name.c_str())
      .callBoxed(results);
  results.insert(results.end(), out.begin(), out.end());
  for (std::size_t index = 0; index < schema.returns().size(); ++index) {
    const c10::AliasInfo* alias = schema.returns()[index].alias_info();
    for (const c10::Argument& argument : schema.arguments()) {
      if (alias != nullptr && argument.alias_info() != nullptr &&
          *argument.alias_info() == *alias) {
        results.insert(results.begin() + index, args[argument.name()]);
      }
    }
  }
  return results;
}

void run_composite(const RegisteredOp& op, const c10::OperatorHandle& /*handle*/,
                   c10::DispatchKeySet /*keys*/, const Arguments& args, Stack& stack) {
  refuse_none(args);
  const auto composite = op.definition.composite;
  return_results(stack, args.schema(),
                 composite != nullptr ? composite(args) : call_inner_op(op, args));
}

}  // namespace

void refuse_none(const Arguments& args) {
  const std::vector<c10::Argument>& declared = args.schema().arguments();
  for (std::size_t index = 0; index < declared.size(); ++index) {
    const c10::IValue& value = args.values()[index];
    require(args, !is_none(value) || declared[index].type()->kind() == c10::TypeKind::OptionalType,
            declared[index].name(), " is required, but got None");
    require(args, !value.isTensorList() || std::ranges::none_of(value.toListRef(), is_none),
            declared[index].name(), " should hold only tensors, but one is None");
  }
}

c10::BoxedKernel none_check_kernel(const RegisteredOp& op) {
  return function_kernel(op, check_and_redispatch);
}

c10::BoxedKernel meta_kernel(const RegisteredOp& op) {
  return function_kernel(op, run_meta);
}

c10::BoxedKernel composite_kernel(const RegisteredOp& op) {
  return function_kernel(op, run_composite);
}

}  // namespace foothill::vendor_ops
