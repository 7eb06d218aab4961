#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/function_schema.h>
#include <ATen/core/stack.h>

#include <initializer_list>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace c10 {
class OperatorHandle;
}

namespace foothill::vendor_ops {

using Tensors = std::vector<at::Tensor>;
using torch::jit::Stack;

/// The arguments of one call, by the names in the op's schema. It borrows both.
class Arguments {
 public:
  Arguments(const c10::FunctionSchema& schema, std::span<c10::IValue> values)
      : schema_(schema), values_(values) {}

  /// Null if the op has no such argument.
  const c10::IValue* find(std::string_view name) const;
  const c10::IValue& operator[](std::string_view name) const;
  void set(std::string_view name, c10::IValue value);

  /// For None these give an undefined tensor, an empty list, and `otherwise`.
  at::Tensor tensor(std::string_view name) const;
  Tensors tensors(std::string_view name) const;
  std::vector<std::int64_t> integers(std::string_view name) const;
  std::int64_t integer(std::string_view name, std::int64_t otherwise = 0) const;

  double number(std::string_view name) const { return (*this)[name].toScalar().toDouble(); }
  bool flag(std::string_view name) const;
  const std::string& text(std::string_view name) const { return (*this)[name].toStringRef(); }

  const char* op() const { return schema_.name().c_str(); }

 private:
  const c10::FunctionSchema& schema_;
  std::span<c10::IValue> values_;
};

using Named = std::pair<std::string_view, c10::IValue>;

/// An op of the `npu` namespace, by its name there.
c10::OperatorHandle find_op(std::string_view name);

/// A call of `op`. Each argument comes from `given`, or else from its namesake in `inherited`, or
/// else from its default. With none of these it is None.
Stack bind_by_name(const c10::OperatorHandle& op, const Arguments& inherited,
                   std::span<const Named> given);

/// Binds the arguments, calls the op through the dispatcher, and returns its results.
Stack delegate(std::string_view op, const Arguments& inherited,
               std::initializer_list<Named> given = {});

}  // namespace foothill::vendor_ops
