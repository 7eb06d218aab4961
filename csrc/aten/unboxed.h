#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <algorithm>
#include <memory>
#include <tuple>
#include <utility>
#include <vector>

#include "aten/boxed.h"
#include "aten/cpu_operator.h"
#include "execute/in_place.h"
#include "execute/op_call.h"
#include "rules/formats.h"
#include "rules/saturation.h"
#include "rules/strides.h"
#include "runtime/dry/mode.h"
#include "runtime/findings/limits.h"
#include "runtime/numerics/determinism.h"
#include "runtime/streams/submit.h"

namespace foothill::aten {
namespace unboxed {

using execute::OpCall;

inline at::Tensor alias(OpCall& call, std::size_t index, const at::Tensor& tensor) {
  return call.argument(index, tensor, call.op().info.arguments[index].may_be_written);
}

/// What the CPU's kernel gets for an argument of type `T`.
template <typename T>
decltype(auto) to_host(OpCall& call, std::size_t index, std::remove_reference_t<T>& value) {
  using Value = std::remove_cvref_t<T>;
  static_assert(!std::is_same_v<Value, std::optional<at::Generator>> &&
                    !std::is_same_v<Value, std::optional<at::Device>> &&
                    !std::is_same_v<Value, c10::List<std::optional<at::Tensor>>>,
                "only the boxed kernel translates this type");
  if constexpr (std::is_same_v<Value, at::Tensor>) {
    return alias(call, index, value);
  } else if constexpr (std::is_same_v<Value, std::optional<at::Tensor>>) {
    return value ? Value(alias(call, index, *value)) : Value();
  } else if constexpr (std::is_same_v<Value, at::TensorList> ||
                       std::is_same_v<Value, at::ITensorListRef>) {
    std::vector<at::Tensor> aliases;
    aliases.reserve(value.size());
    for (const at::Tensor& tensor : value) {
      aliases.push_back(alias(call, index, tensor));
    }
    return aliases;
  } else {
    return value;
  }
}

inline void adopt_all(OpCall& call, at::Tensor& tensor) {
  tensor = call.adopt(std::move(tensor));
}

inline void use_card_strides(const rules::OpInfo& op, at::Tensor& result) {
  if (result.defined() && !result.is_contiguous()) [[unlikely]] {
    rules::use_card_strides(op, result);
  }
}

template <typename... Tensors>
void use_card_strides(const rules::OpInfo& op, std::tuple<Tensors...>& results) {
  std::apply([&](auto&... tensors) { (unboxed::use_card_strides(op, tensors), ...); }, results);
}

template <typename... Tensors>
void adopt_all(OpCall& call, std::tuple<Tensors...>& results) {
  std::apply([&](auto&... tensors) { (adopt_all(call, tensors), ...); }, results);
}

/// The one argument that an in-place or `out=` op returns.
template <typename First, typename... Rest>
at::Tensor& written(std::remove_reference_t<First>& first, std::remove_reference_t<Rest>&... rest) {
  if constexpr (std::is_same_v<First, at::Tensor&>) {
    return first;
  } else {
    return written<Rest...>(rest...);
  }
}

/// Whether the op's record looks at a call's arguments, which only a boxed kernel has at hand.
inline bool needs_boxing(const rules::OpInfo& op) {
  return op.is_indexed || op.record.check != nullptr || op.record.defect != nullptr ||
         op.record.reaches_kernel != nullptr ||
         std::ranges::any_of(op.arguments,
                             [](const auto& each) { return each.written_if.has_value(); });
}

template <typename Signature>
class Kernel;

template <typename Result, typename... Args>
class Kernel<Result(Args...)> {
 public:
  explicit Kernel(const c10::OperatorHandle& op)
      : typed_(op.typed<Result(Args...)>()),
        op_(std::make_shared<CpuOperator>(op)),
        needs_boxing_(needs_boxing(op_->info)) {}

  Result operator()(Args... args) {
    // This kernel only runs the CPU's in place, now, on the arguments as they are.
    if (needs_boxing_ || !execute::executor().shares_host_memory() || runtime::any_is_deferred() ||
        runtime::dry::is_on() || rules::saturation::is_on() ||
        (op_->info.record.result_format != rules::ResultFormat::kPlain &&
         rules::formats::any_labelled()) ||
        may_convert(std::index_sequence_for<Args...>{}, args...) ||
        (op_->info.record.adjustment != nullptr && rules::gives_card_results()) ||
        execute::deterministic_level_of(op_->info) >= runtime::kPositionInvariant) {
      return c10::impl::BoxedKernelWrapper<Result(Args...)>::call(boxed_, typed_, {}, args...);
    }
    return call(std::index_sequence_for<Args...>{}, args...);
  }

 private:
  template <std::size_t... Index>
  bool may_convert(std::index_sequence<Index...> /*indices*/,
                   const std::remove_reference_t<Args>&... args) const {
    const auto converts = [this]<typename Value>(std::size_t index, const Value& value) {
      if constexpr (std::is_same_v<Value, at::Tensor>) {
        return value.defined() && op_->info.may_convert(index, value.scalar_type());
      } else if constexpr (std::is_same_v<Value, at::ScalarType>) {
        return op_->info.may_convert(index, value);
      } else {
        return false;
      }
    };
    return op_->info.has_conversions && (converts(Index, args) || ...) &&
           runtime::limits::enforced();
  }

  template <std::size_t... Index>
  Result call(std::index_sequence<Index...> /*indices*/, std::remove_reference_t<Args>&... args) {
    OpCall call(*op_);
    // Braces, so that arguments are visited in order.
    std::tuple<decltype(to_host<Args>(call, Index, args))...> host{
        to_host<Args>(call, Index, args)...};
    call.validate();
    const auto kernel = [&]() -> Result {
      return typed_.redispatch(c10::DispatchKeySet(c10::DispatchKey::CPU),
                               std::get<Index>(host)...);
    };
    if constexpr (std::is_reference_v<Result>) {
      execute::InPlace::submit(call, [&] { kernel(); }, [] {});
      return written<Args...>(args...);
    } else {
      Result result;
      const auto compute = [&] {
        result = kernel();
        unboxed::use_card_strides(op_->info, result);
      };
      execute::InPlace::submit(call, compute, [&] { adopt_all(call, result); });
      return result;
    }
  }

  c10::TypedOperatorHandle<Result(Args...)> typed_;
  execute::OperatorPtr op_;
  bool needs_boxing_;
  c10::BoxedKernel boxed_ = boxed_kernel();
};

}  // namespace unboxed

/// Like `boxed_kernel`, for an op whose C++ signature is known, without the cost of boxing.
template <typename Signature>
torch::CppFunction unboxed_kernel(const c10::OperatorHandle& op) {
  return torch::CppFunction(unboxed::Kernel<Signature>(op));
}

}  // namespace foothill::aten
