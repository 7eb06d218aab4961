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

/// The arguments of one call, by the names in the op's schema. It borrows what it is given.
class Arguments {
 public:
  Arguments(const c10::FunctionSchema& schema, std::span<c10::IValue> values)
      : Arguments(schema, values, schema.operator_name()) {}
  /// With another name for the op in errors.
  Arguments(const c10::FunctionSchema& schema, std::span<c10::IValue> values,
            const c10::OperatorName& name)
      : schema_(schema), values_(values), op_(name.name.c_str()) {}

  /// Null if the op has no such argument.
  const c10::IValue* find(std::string_view name) const;
  const c10::IValue& operator[](std::string_view name) const;
  void set(std::string_view name, c10::IValue value);

  /// For None these give an undefined tensor, an empty list, and `otherwise`.
  at::Tensor tensor(std::string_view name) const;
  Tensors tensors(std::string_view name) const;
  /// From a list, or from the values of a tensor, which only `compute` and selectors may read.
  std::vector<std::int64_t> integers(std::string_view name) const;
  std::int64_t integer(std::string_view name, std::int64_t otherwise = 0) const;

  double number(std::string_view name) const { return (*this)[name].toScalar().toDouble(); }
  bool flag(std::string_view name) const;
  const std::string& text(std::string_view name) const { return (*this)[name].toStringRef(); }
  std::string_view text(std::string_view name, std::string_view otherwise) const;

  /// Such as "npu::npu_rms_norm".
  const char* op() const { return op_; }
  const c10::FunctionSchema& schema() const { return schema_; }
  std::span<const c10::IValue> values() const { return values_; }

 private:
  const c10::FunctionSchema& schema_;
  std::span<c10::IValue> values_;
  const char* op_;
};

using Named = std::pair<std::string_view, c10::IValue>;

/// An op of the `npu` namespace, by its name there: "op" or "op.overload".
c10::OperatorHandle find_op(std::string_view name);

/// Gives names to the values that a `rules::Selector` gets. `op` may name another overload than
/// the one that was called, if its arguments are the first of that one's.
Arguments arguments_of(std::string_view op, c10::ArrayRef<c10::IValue> values);

/// The values of a tensor of integers, in row-major order.
std::vector<std::int64_t> to_integers(const at::Tensor& tensor);

/// The arguments for a call of `op`. Each comes from `given`, or else from the argument of the same
/// name in `inherited`, or else from its default. With none of these it is None.
Stack bind_by_name(const c10::OperatorHandle& op, const Arguments& inherited,
                   std::span<const Named> given);

/// Binds the arguments, calls the op through the dispatcher, and returns its results.
Stack call_op(std::string_view op, const Arguments& inherited,
              std::initializer_list<Named> given = {});

/// Calls any op by its full name, for one that has no C++ function.
Stack call_op(const char* qualified_name, Stack arguments);

}  // namespace foothill::vendor_ops
