#include "vendor_ops/framework/registry.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>
#include <torch/library.h>

#include <algorithm>
#include <utility>

#include "runtime/base/immortal.h"
#include "vendor_ops/framework/kernels.h"

namespace foothill::vendor_ops {
namespace {

std::vector<void (*)()>& registrations() {
  static auto& functions = runtime::immortal<std::vector<void (*)()>>();
  return functions;
}

std::deque<RegisteredOp>& registry() {
  static auto& ops = runtime::immortal<std::deque<RegisteredOp>>();
  return ops;
}

torch::Library& npu_library() {
  // A fragment, so that other libraries can add to the namespace.
  static auto& library = runtime::immortal<torch::Library>(torch::Library::FRAGMENT, "npu",
                                                           std::nullopt, __FILE__, __LINE__);
  return library;
}

void implement(const c10::OperatorName& name, c10::DispatchKey key, c10::BoxedKernel kernel) {
  npu_library().impl(
      c10::toString(name).c_str(),
      torch::dispatch(key, torch::CppFunction::makeFromBoxedKernel(std::move(kernel))));
}

/// Note [Returned arguments]
/// Compilers can trace an op that writes its arguments only if it returns none of them. So an op
/// that does return one is a composite. It calls an inner op, which has the same arguments, only
/// the new results, and the kernels.
c10::FunctionSchema inner_schema(const c10::FunctionSchema& schema) {
  std::vector<c10::Argument> arguments;
  for (const c10::Argument& each : schema.arguments()) {  // All positional, with no defaults.
    const c10::AliasInfo* alias = each.alias_info();
    arguments.emplace_back(each.name(), each.type(), each.real_type(), each.N(), std::nullopt,
                           /*kwarg_only=*/false,
                           alias != nullptr ? std::optional(*alias) : std::nullopt);
  }
  std::vector<c10::Argument> returns = schema.returns();
  std::erase_if(returns, [&](const c10::Argument& each) {
    return each.alias_info() != nullptr || returns_out_list(schema);
  });
  const std::string name = schema.name().substr(schema.name().rfind(':') + 1);
  return {c10::str("npu::_", name, "_inner"), schema.overload_name(), std::move(arguments),
          std::move(returns)};
}

void define_kernels(const RegisteredOp& op, const std::string& schema) {
  std::vector<at::Tag> tags = {at::Tag::pt2_compliant_tag};
  if (op.definition.is_random) {
    tags.push_back(at::Tag::nondeterministic_seeded);
  }
  npu_library().def(schema.c_str(), std::as_const(tags));
  // This key comes before every backend's, and is there even if all tensors are None.
  implement(op.kernel_name, c10::DispatchKey::BackendSelect, none_check_kernel(op));
  implement(op.kernel_name, c10::DispatchKey::PrivateUse1, device_kernel(op));
  implement(op.kernel_name, c10::DispatchKey::Meta, meta_kernel(op));
  if (const auto& derivative = op.definition.derivative) {
    implement(op.kernel_name, c10::DispatchKey::Autograd, autograd_kernel(*derivative));
  } else if (op.definition.refuses_backward) {
    npu_library().impl(c10::toString(op.kernel_name).c_str(),
                       torch::dispatch(c10::DispatchKey::AutogradPrivateUse1,
                                       torch::autograd::autogradNotImplementedFallback()));
  }
}

}  // namespace

void define(Definition definition) {
  const std::string text = "npu::" + definition.schema;
  const c10::FunctionSchema schema = torch::schema(text.c_str());
  const std::array given = {definition.compute != nullptr, definition.collective != nullptr,
                            definition.composite != nullptr, definition.formula != nullptr};
  TORCH_CHECK(std::ranges::count(given, true) == 1, schema.name(),
              " needs exactly one of compute, collective, composite and formula");
  RegisteredOp& op = registry().emplace_back(RegisteredOp{.definition = std::move(definition),
                                                          .name = schema.operator_name(),
                                                          .kernel_name = schema.operator_name()});
  if (op.has_kernels()) {
    if (std::ranges::none_of(schema.returns(), &c10::Argument::alias_info) &&
        !returns_out_list(schema)) {
      define_kernels(op, text);
      return;
    }
    const c10::FunctionSchema inner = inner_schema(schema);
    op.kernel_name = inner.operator_name();
    define_kernels(op, c10::toString(inner));
  }
  npu_library().def(text.c_str());
  implement(op.name, c10::DispatchKey::CompositeImplicitAutograd,
            op.definition.formula != nullptr ? formula_kernel(op) : composite_kernel(op));
}

Registration::Registration(void (*define_ops)()) noexcept {
  registrations().push_back(define_ops);
}

void install() {
  for (const auto define_ops : registrations()) {
    define_ops();
  }
}

const std::deque<RegisteredOp>& registered_ops() {
  return registry();
}

}  // namespace foothill::vendor_ops
