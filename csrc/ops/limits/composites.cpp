#include "ops/limits/composites.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/impl/PythonDispatcherTLS.h>
#include <c10/util/CallOnce.h>

#include <array>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "ops/limits/judge.h"
#include "ops/limits/native_ops.h"
#include "ops/limits/numerics.h"
#include "ops/limits/standing.h"
#include "ops/register.h"

namespace foothill::ops {
namespace {

using Key = c10::DispatchKey;

// The card's kernels for these launch `copy_` at most, as PyTorch's do, so that is what is judged.
constexpr auto kCopiesInside =
    std::to_array<std::string_view>({"_to_copy", "clone", "contiguous", "empty_like"});

// Not kernels of the card's. They pick channels_last by themselves for an input that has it.
constexpr auto kPickAFormat = std::to_array<std::string_view>({
    "_batch_norm_impl_index",
    "group_norm",
    "instance_norm",
    "pad",
});

// They touch no data.
constexpr auto kNeverJudged = std::to_array<std::string_view>({
    "_lazy_clone",
    "_pin_memory",
    "as_strided_",
    "is_pinned",
    "new_empty_strided",
    "resize_as_",
    "squeeze",
    "squeeze.dim",
    "unsqueeze",
});

void add_operands(Operands& operands, std::size_t argument, const c10::IValue& value) {
  if (value.isTensor() && value.toTensor().defined()) {
    operands.push_back({.argument = argument, .tensor = value.toTensor().unsafeGetTensorImpl()});
  } else if (value.isList()) {
    for (const c10::IValue& element : value.toListRef()) {
      add_operands(operands, argument, element);
    }
  }
}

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

void adjust(const c10::OperatorHandle& op, Adjustment adjustment, torch::jit::Stack& stack) {
  if (adjustment != nullptr && has_chip_numerics()) {
    adjustment(std::span(stack).last(op.schema().arguments().size()));
  }
}

/// Above autograd, so that backward and a compiler's graph both follow the changed call.
void adjust_above_autograd(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  adjust(op, adjustment_of(op.schema().name()), *stack);
  call_hidden_kernel(op, Key::Autograd, *stack);
}

class JudgingKernel final : public c10::OperatorKernel {
 public:
  JudgingKernel(Key composite, Standing inside) : composite_(composite), inside_(inside) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet /*keys*/,
                  torch::jit::Stack* stack) {
    c10::call_once(looked_up_, [&] {
      rules_ = std::make_unique<Rules>(op);
      format_ = op.schema().argumentIndexWithName("memory_format");
    });
    adjust(op, rules_->adjustment, *stack);
    if (is_judged()) {
      judge_call(torch::jit::last(*stack, rules_->arguments.size()));
    }
    const StandingScope scope(inside_);
    call_hidden_kernel(op, composite_, *stack);
  }

 private:
  void judge_call(c10::ArrayRef<c10::IValue> arguments) {
    if (format_) {
      judge_format(*rules_, arguments[*format_].toOptional<c10::MemoryFormat>());
    }
    if (inside_ == Standing::kExempt) {
      Operands operands;
      for (std::size_t index = 0; index < arguments.size(); ++index) {
        add_operands(operands, index, arguments[index]);
      }
      judge(*rules_, operands);
    }
  }

  Key composite_;
  Standing inside_;
  c10::once_flag looked_up_;
  std::unique_ptr<Rules> rules_;
  std::optional<int> format_;
};

std::optional<Key> composite_key(const c10::OperatorHandle& op) {
  for (const Key key : {Key::CompositeExplicitAutogradNonFunctional, Key::CompositeExplicitAutograd,
                        Key::CompositeImplicitAutograd}) {
    if (op.hasKernelForDispatchKey(key)) {
      return key;
    }
  }
  return std::nullopt;
}

void register_once() {
  torch::Library& backend = permanent_library("aten", Key::PrivateUse1);
  torch::Library& autograd = permanent_library("aten", Key::AutogradPrivateUse1);
  std::set<std::string_view> done(kNeverJudged.begin(), kNeverJudged.end());
  const auto wrap = [&](std::string_view overload, Standing inside) {
    const std::size_t dot = overload.find('.');
    const auto op = c10::Dispatcher::singleton().findSchema(
        {"aten::" + std::string(overload.substr(0, dot)),
         std::string(dot == std::string_view::npos ? "" : overload.substr(dot + 1))});
    if (!done.insert(overload).second || !op || op->hasKernelForDispatchKey(Key::PrivateUse1)) {
      return;
    }
    const std::optional<Key> composite = composite_key(*op);
    if (!composite) {
      return;
    }
    const auto add_to = [&](torch::Library& library) {
      library.impl(std::string(overload).c_str(),
                   torch::CppFunction::makeFromBoxedFunctor(
                       std::make_unique<JudgingKernel>(*composite, inside)));
    };
    add_to(backend);
    if (composite == Key::CompositeImplicitAutograd) {
      add_to(autograd);  // Such an op decomposes before it reaches the backend.
    }
  };
  for (const std::string_view overload : kCopiesInside) {
    wrap(overload, Standing::kDecomposed);
  }
  for (const std::string_view overload : kPickAFormat) {
    wrap(overload, Standing::kDecomposed);
  }
  for (const std::string_view overload : native_overloads()) {
    wrap(overload, Standing::kExempt);
  }
  for (const std::string_view overload : kAdjustedOverloads) {
    autograd.impl(std::string(overload).c_str(),
                  torch::CppFunction::makeFromBoxedFunction<&adjust_above_autograd>());
  }
}

}  // namespace

void register_composite_limits() {
  static c10::once_flag once;
  c10::call_once(once, register_once);
}

}  // namespace foothill::ops
