#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <tuple>
#include <utility>
#include <vector>

#include "ops/host/boxed.h"
#include "ops/host/call.h"
#include "runtime/base/context.h"
#include "runtime/numerics/determinism.h"
#include "runtime/streams/capture.h"

namespace foothill::ops {
namespace unboxed {

/// What the CPU's kernel gets for an argument of type `T`.
template <typename T>
decltype(auto) to_host(HostCall& call, std::size_t index, std::remove_reference_t<T>& value) {
  using Value = std::remove_cvref_t<T>;
  static_assert(!std::is_same_v<Value, std::optional<at::Generator>> &&
                    !std::is_same_v<Value, std::optional<at::Device>> &&
                    !std::is_same_v<Value, c10::List<std::optional<at::Tensor>>>,
                "only the boxed kernel translates this type");
  if constexpr (std::is_same_v<Value, at::Tensor>) {
    return call.argument(index, value);
  } else if constexpr (std::is_same_v<Value, std::optional<at::Tensor>>) {
    return value ? Value(call.argument(index, *value)) : Value();
  } else if constexpr (std::is_same_v<Value, at::TensorList> ||
                       std::is_same_v<Value, at::ITensorListRef>) {
    std::vector<at::Tensor> aliases;
    aliases.reserve(value.size());
    for (const at::Tensor& tensor : value) {
      aliases.push_back(call.argument(index, tensor));
    }
    return aliases;
  } else {
    return value;
  }
}

inline void adopt_all(HostCall& call, at::Tensor& tensor) {
  tensor = call.result(std::move(tensor));
}

template <typename... Tensors>
void adopt_all(HostCall& call, std::tuple<Tensors...>& results) {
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

template <typename Signature>
class Kernel;

template <typename Result, typename... Args>
class Kernel<Result(Args...)> {
 public:
  explicit Kernel(const c10::OperatorHandle& op) : op_(op.typed<Result(Args...)>()), plan_(op) {}

  Result operator()(Args... args) {
    // Only the boxed kernel can give an op to a card, record it, adjust it, or run it at a
    // deterministic level.
    if (!runtime::is_emulated() || runtime::Capture::any() ||
        (plan_.rules.adjustment != nullptr && has_chip_numerics()) ||
        (plan_.is_product && runtime::deterministic_level() >= runtime::kPositionInvariant)) {
      return c10::impl::BoxedKernelWrapper<Result(Args...)>::call(boxed_, op_, {}, args...);
    }
    return call(std::index_sequence_for<Args...>{}, args...);
  }

 private:
  template <std::size_t... Index>
  Result call(std::index_sequence<Index...> /*indices*/, std::remove_reference_t<Args>&... args) {
    HostCall call(plan_);
    // Braces, so that arguments are visited in order.
    std::tuple<decltype(to_host<Args>(call, Index, args))...> host{
        to_host<Args>(call, Index, args)...};
    call.prepare();
    const auto kernel = [&]() -> Result {
      return op_.redispatch(c10::DispatchKeySet(c10::DispatchKey::CPU), std::get<Index>(host)...);
    };
    if constexpr (std::is_reference_v<Result>) {
      call.run([&] { kernel(); }, [] {});
      return written<Args...>(args...);
    } else {
      Result result;
      call.run([&] { result = kernel(); }, [&] { adopt_all(call, result); });
      return result;
    }
  }

  c10::TypedOperatorHandle<Result(Args...)> op_;
  Plan plan_;
  c10::BoxedKernel boxed_ = boxed_host_kernel();
};

}  // namespace unboxed

/// Like `host_kernel`, for an op whose C++ signature is known, without the cost of boxing.
template <typename Signature>
torch::CppFunction unboxed_host_kernel(const c10::OperatorHandle& op) {
  return torch::CppFunction(unboxed::Kernel<Signature>(op));
}

}  // namespace foothill::ops
