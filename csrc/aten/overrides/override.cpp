#include "aten/overrides/override.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/CallOnce.h>

#include <algorithm>
#include <iterator>
#include <memory>
#include <string>
#include <utility>

#include "aten/boxed.h"
#include "aten/composites.h"
#include "aten/register.h"
#include "rules/limits.h"
#include "rules/native_ops.h"
#include "rules/table.h"
#include "runtime/findings/limits.h"

namespace foothill::aten {
namespace {

using rules::CheckDepth;

class OverridingKernel final : public c10::OperatorKernel {
 public:
  OverridingKernel(Override function, c10::BoxedKernel usual)
      : function_(function), usual_(std::move(usual)) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
    const auto usual = [&](Stack& values) { usual_.callBoxed(op, keys, &values); };
    if (runtime::limits::enforced()) {
      c10::call_once(looked_up_, [&] { info_ = std::make_unique<rules::OpInfo>(op); });
      const std::size_t count = info_->arguments.size();
      if (auto results = function_({*info_, torch::jit::last(*stack, count), usual})) {
        torch::jit::drop(*stack, count);
        std::ranges::move(*results, std::back_inserter(*stack));
        return;
      }
    }
    usual(*stack);
  }

 private:
  Override function_;
  c10::BoxedKernel usual_;
  c10::once_flag looked_up_;
  std::unique_ptr<rules::OpInfo> info_;
};

void call_autograd_kernel(const c10::OperatorHandle& op, Stack* stack) {
  call_hidden_kernel(op, c10::DispatchKey::Autograd, *stack);
}

/// The kernel that the op would get for npu if it had no override.
c10::BoxedKernel usual_kernel(std::string_view overload, const c10::OperatorHandle& op) {
  const auto composite = composite_key(op);
  if (!composite || op.hasKernelForDispatchKey(c10::DispatchKey::CPU) ||
      rules::record_of(overload).route == rules::Route::kWholeOnCpu) {
    return boxed_kernel();
  }
  const bool is_native = rules::native_overloads().contains(overload);
  return checking_kernel(*composite, is_native ? CheckDepth::kExempt : CheckDepth::kOutermost);
}

void add_override(torch::Library& library, std::string_view overload, Override function,
                  c10::BoxedKernel usual) {
  library.impl(std::string(overload).c_str(),
               torch::CppFunction::makeFromBoxedFunctor(
                   std::make_unique<OverridingKernel>(function, std::move(usual))));
}

}  // namespace

const c10::IValue& OverriddenCall::operator[](std::string_view name) const {
  return rules::NamedArguments{.schema = op.schema, .arguments = arguments}[name];
}

at::Tensor OverriddenCall::tensor(std::string_view name) const {
  const c10::IValue& value = (*this)[name];
  return value.isNone() ? at::Tensor() : value.toTensor();
}

Stack OverriddenCall::usual(
    std::initializer_list<std::pair<std::string_view, c10::IValue>> replaced) const {
  Stack stack = arguments.vec();
  for (const auto& [name, value] : replaced) {
    stack.at(op.schema.argumentIndexWithName(name).value_or(-1)) = value;
  }
  // The call comes by again below autograd, and must not pass for the program's there.
  const rules::CheckDepthScope scope(CheckDepth::kDecomposed);
  usual_(stack);
  return stack;
}

bool OverriddenCall::is_the_programs() {
  return rules::check_depth() < CheckDepth::kDecomposed;
}

void OverriddenCall::refuse(const std::string& message) const {
  if (rules::checks_limits()) {
    runtime::limits::refuse(op.name, message);
  }
}

void register_override(torch::Library& library, std::string_view overloads, Override function,
                       const std::optional<c10::BoxedKernel>& kernel) {
  static torch::Library& autograd =
      permanent_library("aten", c10::DispatchKey::AutogradPrivateUse1);
  for (const std::string_view overload : rules::words_of(overloads)) {
    if (const auto op = rules::find_aten_op(overload)) {
      const c10::BoxedKernel usual = kernel ? *kernel : usual_kernel(overload, *op);
      // Inference mode skips autograd's kernel.
      add_override(library, overload, function, usual);
      add_override(autograd, overload, function,
                   composite_key(*op) == c10::DispatchKey::CompositeImplicitAutograd
                       ? usual
                       : c10::BoxedKernel::makeFromFunction<&call_autograd_kernel>());
    }
  }
}

void register_device_override(torch::Library& library, std::string_view overloads,
                              Override function) {
  for (const std::string_view overload : rules::words_of(overloads)) {
    if (const auto op = rules::find_aten_op(overload)) {
      add_override(library, overload, function, usual_kernel(overload, *op));
    }
  }
}

}  // namespace foothill::aten
