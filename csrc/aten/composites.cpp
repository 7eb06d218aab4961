#include "aten/composites.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/impl/PythonDispatcherTLS.h>
#include <c10/util/CallOnce.h>

#include <memory>
#include <optional>
#include <string>

#include "aten/register.h"
#include "rules/check_depth.h"
#include "rules/compatible_impl.h"
#include "rules/formats.h"
#include "rules/limits.h"
#include "rules/native_ops.h"
#include "rules/strides.h"
#include "rules/table.h"

namespace foothill::aten {
namespace {

using Key = c10::DispatchKey;
using rules::CheckDepth;

void adjust(const rules::OpInfo& op, torch::jit::Stack& stack) {
  if (op.record.adjustment != nullptr && rules::gives_card_results()) {
    op.record.adjustment(std::span(stack).last(op.arguments.size()));
  }
}

/// Adjusts a call above autograd, so that backward and a compiler's graph both follow the change.
class AdjustingKernel final : public c10::OperatorKernel {
 public:
  explicit AdjustingKernel(const c10::OperatorHandle& op) : info_(op) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet /*keys*/,
                  torch::jit::Stack* stack) const {
    adjust(info_, *stack);
    call_hidden_kernel(op, Key::Autograd, *stack);
  }

 private:
  rules::OpInfo info_;
};

class CheckingKernel final : public c10::OperatorKernel {
 public:
  CheckingKernel(Key composite, CheckDepth inside) : composite_(composite), inside_(inside) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet /*keys*/,
                  torch::jit::Stack* stack) {
    c10::call_once(looked_up_, [&] {
      info_ = std::make_unique<rules::OpInfo>(op);
      format_ = op.schema().argumentIndexWithName("memory_format");
    });
    adjust(*info_, *stack);
    if (rules::checks_limits()) {
      check(torch::jit::last(*stack, info_->arguments.size()));
    }
    const rules::formats::Labels labels = rules::formats::labels_of_results(
        *info_, torch::jit::last(*stack, info_->arguments.size()));
    {
      const rules::CheckDepthScope scope(inside_);
      call_hidden_kernel(op, composite_, *stack);
    }
    rules::use_card_strides(*info_, *stack);
    rules::formats::label_results(*info_, labels, *stack);
  }

 private:
  void check(c10::ArrayRef<c10::IValue> arguments) {
    if (format_) {
      rules::check_memory_format(*info_, arguments[*format_].toOptional<c10::MemoryFormat>());
    }
    if (inside_ == CheckDepth::kExempt) {
      rules::check_limits(*info_, arguments);
    }
  }

  Key composite_;
  CheckDepth inside_;
  c10::once_flag looked_up_;
  std::unique_ptr<rules::OpInfo> info_;
  std::optional<int> format_;
};

void register_once() {
  torch::Library& backend = permanent_library("aten", Key::PrivateUse1);
  torch::Library& autograd = permanent_library("aten", Key::AutogradPrivateUse1);
  const auto wrap = [&](std::string_view overload, CheckDepth inside) {
    const auto op = rules::find_aten_op(overload);
    const std::optional<Key> composite = op ? composite_key(*op) : std::nullopt;
    if (!op || !composite || op->hasKernelForDispatchKey(Key::PrivateUse1)) {
      return;
    }
    const auto add_to = [&](torch::Library& library) {
      library.impl(std::string(overload).c_str(),
                   torch::CppFunction::makeFromBoxedKernel(checking_kernel(*composite, inside)));
    };
    add_to(backend);
    if (composite == Key::CompositeImplicitAutograd) {
      add_to(autograd);  // Such an op decomposes before it reaches the backend.
    }
  };
  for (const rules::OpRecord& record : rules::records()) {
    for (const std::string_view overload : rules::words_of(record.overloads)) {
      if (record.route == rules::Route::kDecomposed) {
        wrap(overload, CheckDepth::kDecomposed);
      } else if (record.has_contiguous_results.value_or(false)) {
        wrap(overload, CheckDepth::kOutermost);
      }
      const auto op = record.adjustment != nullptr ? rules::find_aten_op(overload) : std::nullopt;
      if (op) {
        autograd.impl(std::string(overload).c_str(), torch::CppFunction::makeFromBoxedFunctor(
                                                         std::make_unique<AdjustingKernel>(*op)));
      }
    }
  }
  for (const std::string_view overload : rules::native_overloads()) {
    // Source: OVERWRITE_API_LIST in Ascend/pytorch, torchnpugen/utils.py.
    const bool is_left_to_pytorch =
        overload.starts_with("matmul") && rules::compatible_impl_variable_is_set();
    if (rules::record_of(overload).route == rules::Route::kUsual && !is_left_to_pytorch) {
      wrap(overload, CheckDepth::kExempt);
    }
  }
}

}  // namespace

void call_hidden_kernel(const c10::OperatorHandle& op, Key hidden, torch::jit::Stack& stack) {
  const c10::impl::PyInterpreter* const python = c10::impl::PythonDispatcherTLS::get_state();
  const bool above_autograd = hidden == Key::CompositeImplicitAutograd || hidden == Key::Autograd;
  if (python != nullptr && above_autograd) {
    // A compiler is tracing, and may have a kernel in Python that handles symbolic shapes.
    (*python)->python_dispatcher(op, c10::DispatchKeySet(Key::AutogradCPU), &stack);
  } else {
    op.callBoxedForDispatchKey(hidden, stack);
  }
}

std::optional<Key> composite_key(const c10::OperatorHandle& op) {
  for (const Key key : {Key::CompositeExplicitAutogradNonFunctional, Key::CompositeExplicitAutograd,
                        Key::CompositeImplicitAutograd}) {
    if (op.hasKernelForDispatchKey(key)) {
      return key;
    }
  }
  return std::nullopt;
}

c10::BoxedKernel checking_kernel(Key composite, CheckDepth inside) {
  return c10::BoxedKernel::makeFromFunctor(std::make_unique<CheckingKernel>(composite, inside));
}

void register_composite_limits() {
  static c10::once_flag once;
  c10::call_once(once, register_once);
}

}  // namespace foothill::aten
