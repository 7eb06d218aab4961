// Declares the accesses of CPU ops, through the dispatcher's hook for profilers. See
// Note [Early access by the host].

#include "runtime/races/cpu_ops.h"

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/record_function.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>

#include <algorithm>
#include <array>
#include <bit>
#include <list>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/base/lock.h"
#include "runtime/races/pinned_copies.h"
#include "torch_adapter/op_tags.h"

namespace foothill::runtime::races {
namespace {

/// The aten ops that touch every element of every argument, beside those tagged as pointwise or as
/// reductions. Each stands for its in-place form too. A composite op needs no entry, since the ops
/// that it calls are observed as well.
constexpr auto kTouchEveryElement = std::to_array<std::string_view>({
    "_local_scalar_dense",
    "item",
    "is_nonzero",
    "copy",
    "fill",
    "zero",
    "cat",
    "stack",
    "flip",
    "equal",
    "nonzero",
    "sort",
    "topk",
    "cumsum",
    "cumprod",
    "bincount",
    "histc",
    "_unique2",
    "unique_consecutive",
    "median",
    "_softmax",
    "_log_softmax",
    "mm",
    "bmm",
    "mv",
    "dot",
    "uniform",
    "normal",
    "random",
    "bernoulli",
});

/// The arguments that an op reads whole, however little it touches of the others.
constexpr auto kSelectors = std::to_array<std::string_view>({"index", "indices", "mask"});

bool is_view(const c10::OperatorHandle& op) {
  return op.hasTag(at::Tag::inplace_view) ||
         std::ranges::any_of(op.schema().returns(), [](const c10::Argument& result) {
           return result.alias_info() != nullptr && !result.alias_info()->isWrite();
         });
}

/// How much of an argument the op is known to touch. Nothing if it may touch none.
std::optional<check::Coverage> coverage_of(const c10::OperatorHandle& op,
                                           const c10::Argument& argument) {
  constexpr std::string_view kNamespace = "aten::";
  std::string_view name = op.schema().name();
  if (!name.starts_with(kNamespace)) {
    return std::nullopt;
  }
  name = name.substr(kNamespace.size(), name.find_last_not_of('_') + 1 - kNamespace.size());
  const bool is_tagged = op.hasTag(at::Tag::pointwise) || torch_adapter::is_reduction(op);
  if ((is_tagged && !name.starts_with("masked")) || name.starts_with("_foreach_") ||
      name.starts_with("_fused_adam") || std::ranges::count(kTouchEveryElement, name) != 0) {
    return check::Coverage::kAll;
  }
  // These take some tensors only for their shape or their address.
  if (!op.hasKernelForDispatchKey(c10::DispatchKey::CPU) || name == "is_set_to" ||
      name.ends_with("backward")) {
    return std::nullopt;
  }
  return std::ranges::count(kSelectors, argument.name()) != 0 ? check::Coverage::kAll
                                                              : check::Coverage::kSome;
}

/// Whether a kernel would find the tensor's values in host memory, at its data pointer.
bool is_plain_cpu(const at::Tensor& tensor) {
  const c10::DispatchKeySet wrappers =
      c10::python_ks | c10::functorch_transforms_ks |
      c10::DispatchKeySet({c10::DispatchKey::Functionalize, c10::DispatchKey::ZeroTensor});
  return tensor.is_cpu() && !tensor.key_set().has_any(wrappers) && !tensor.is_nested() &&
         tensor.layout() == c10::kStrided && tensor.has_storage();
}

struct TensorArgument {
  std::size_t position;
  const at::Tensor* tensor;
};

c10::SmallVector<TensorArgument, 8> tensors_in(c10::ArrayRef<const c10::IValue> inputs) {
  c10::SmallVector<TensorArgument, 8> tensors;
  for (std::size_t position = 0; position < inputs.size(); ++position) {
    const c10::IValue& input = inputs[position];
    for (const c10::IValue& value : input.isList() ? input.toListRef() : c10::ArrayRef(input)) {
      if (value.isTensor() && value.toTensor().defined()) {
        tensors.push_back({.position = position, .tensor = &value.toTensor()});
      }
    }
  }
  return tensors;
}

check::Footprint bytes_of(const at::Tensor& tensor) {
  return check::Footprint::of_tensor(std::bit_cast<check::Address>(tensor.const_data_ptr()),
                                     static_cast<std::int64_t>(tensor.itemsize()), tensor.sizes(),
                                     tensor.strides());
}

/// One empty operand can empty the whole op, unless it is an output or in a list, as in `cat`. A
/// copy of a tensor to itself does nothing either.
bool may_do_nothing(const c10::FunctionSchema& schema, c10::ArrayRef<TensorArgument> tensors) {
  if (schema.name() == "aten::copy_" && tensors.size() == 2 &&
      tensors[0].tensor->const_data_ptr() == tensors[1].tensor->const_data_ptr()) {
    return true;
  }
  return std::ranges::any_of(tensors, [&](const TensorArgument& each) {
    const c10::Argument& argument = schema.arguments().at(each.position);
    return each.tensor->numel() == 0 && !argument.is_out() &&
           *argument.type() != *c10::ListType::ofTensors();
  });
}

/// PyTorch destroys it when the op has run.
struct ObservedCall final : at::ObserverContext {
  std::list<pinned_copies::RunningOp> arguments;
};

/// Both are guarded by the lock.
at::CallbackHandle observer = 0;
bool observing = false;

std::unique_ptr<at::ObserverContext> before_op(const at::RecordFunction& call) {
  if (!pinned_copies::any_download()) {
    const Lock lock;
    if (!pinned_copies::any_download() && std::exchange(observing, false)) {
      at::disableCallback(observer);
    }
    return nullptr;
  }
  // A mode may not run the op at all. If it does, that call is observed. An op with a tensor on the
  // device is the stream's work.
  const auto tensors = tensors_in(call.inputs());
  if (c10::impl::TorchDispatchModeTLS::stack_len() > 0 ||
      !std::ranges::all_of(tensors, [](const auto& each) { return is_plain_cpu(*each.tensor); })) {
    return nullptr;
  }
  const auto is_pending = [](const TensorArgument& each) {
    return each.tensor->numel() > 0 &&
           pinned_copies::has_download_to(bytes_of(*each.tensor).hull());
  };
  if (std::ranges::none_of(tensors, is_pending)) {
    return nullptr;
  }
  const std::optional<c10::OperatorName> name = call.operator_name();
  const auto op = name ? c10::Dispatcher::singleton().findSchema(*name) : std::nullopt;
  if (!op || is_view(*op)) {
    return nullptr;
  }
  const std::vector<c10::Argument>& schema = op->schema().arguments();
  const auto is_written = [&](const TensorArgument& each) {
    const c10::AliasInfo* alias = schema.at(each.position).alias_info();
    return alias != nullptr && alias->isWrite();
  };
  const bool may_skip = may_do_nothing(op->schema(), tensors);
  auto observed = std::make_unique<ObservedCall>();
  const char* const op_name = lasting_name(op->schema().name());
  const Site site = interpreter().current_site();
  for (const TensorArgument& each : tensors) {
    if (!is_pending(each)) {
      continue;
    }
    const check::Footprint bytes = bytes_of(*each.tensor);
    observed->arguments.emplace_back(
        pinned_copies::RunningOp::Entry{.op = op_name, .site = site, .bytes = bytes.hull()});
    if (const auto coverage = coverage_of(*op, schema.at(each.position)); coverage && !may_skip) {
      pinned_copies::check_host_access(
          op_name, {.bytes = bytes, .write = is_written(each), .coverage = *coverage});
    }
  }
  return observed;
}

}  // namespace

bool check_cpu_read(const char* op, const at::Tensor& tensor) {
  return is_plain_cpu(tensor) && tensor.numel() > 0 &&
         pinned_copies::check_host_access(op, {.bytes = bytes_of(tensor)});
}

void observe_cpu_ops() {
  const Lock lock;
  if (observer == 0) {
    observer = at::addGlobalCallback(at::RecordFunctionCallback(before_op).needsInputs(true).scopes(
        {at::RecordScope::FUNCTION}));
  } else if (!observing) {
    at::reenableCallback(observer);
  }
  observing = true;
}

}  // namespace foothill::runtime::races
