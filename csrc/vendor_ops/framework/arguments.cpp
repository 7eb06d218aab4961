#include "vendor_ops/framework/arguments.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>

namespace foothill::vendor_ops {

const c10::IValue* Arguments::find(std::string_view name) const {
  const auto& declared = schema_.arguments();
  const auto found = std::ranges::find(declared, name, &c10::Argument::name);
  return found == declared.end() ? nullptr : &values_[found - declared.begin()];
}

const c10::IValue& Arguments::operator[](std::string_view name) const {
  const c10::IValue* value = find(name);
  TORCH_INTERNAL_ASSERT(value != nullptr, op(), " has no argument ", name);
  return *value;
}

void Arguments::set(std::string_view name, c10::IValue value) {
  values_[&(*this)[name] - values_.data()] = std::move(value);
}

at::Tensor Arguments::tensor(std::string_view name) const {
  const c10::IValue& value = (*this)[name];
  return value.isNone() ? at::Tensor() : value.toTensor();
}

Tensors Arguments::tensors(std::string_view name) const {
  const c10::IValue& value = (*this)[name];
  return value.isNone() ? Tensors() : value.toTensorVector();
}

std::vector<std::int64_t> Arguments::integers(std::string_view name) const {
  const c10::IValue& value = (*this)[name];
  if (value.isNone()) {
    return {};
  }
  if (value.isTensor()) {
    return to_integers(value.toTensor());
  }
  std::vector<std::int64_t> numbers;
  for (const c10::IValue& each : value.toListRef()) {  // `toIntVector` refuses a list of SymInt.
    numbers.push_back(each.toInt());
  }
  return numbers;
}

std::int64_t Arguments::integer(std::string_view name, std::int64_t otherwise) const {
  const c10::IValue& value = (*this)[name];
  return value.isNone() ? otherwise : value.toInt();
}

bool Arguments::flag(std::string_view name) const {
  const c10::IValue& value = (*this)[name];
  return !value.isNone() && value.toBool();
}

std::string_view Arguments::text(std::string_view name, std::string_view otherwise) const {
  const c10::IValue& value = (*this)[name];
  return value.isNone() ? otherwise : value.toStringRef();
}

c10::OperatorHandle find_op(std::string_view name) {
  const std::size_t dot = name.find('.');
  const std::string overload(dot == name.npos ? "" : name.substr(dot + 1));
  return c10::Dispatcher::singleton().findSchemaOrThrow(
      ("npu::" + std::string(name.substr(0, dot))).c_str(), overload.c_str());
}

Arguments arguments_of(std::string_view op, c10::ArrayRef<c10::IValue> values) {
  return {find_op(op).schema(), std::span(const_cast<c10::IValue*>(values.data()), values.size())};
}

std::vector<std::int64_t> to_integers(const at::Tensor& tensor) {
  const at::Tensor values = tensor.to(at::kCPU, at::kLong).contiguous();
  const auto* first = values.const_data_ptr<std::int64_t>();
  return {first, first + values.numel()};
}

Stack bind_by_name(const c10::OperatorHandle& op, const Arguments& inherited,
                   std::span<const Named> given) {
  Stack stack;
  for (const c10::Argument& argument : op.schema().arguments()) {
    if (const auto named = std::ranges::find(given, argument.name(), &Named::first);
        named != given.end()) {
      stack.push_back(named->second);
    } else if (const c10::IValue* value = inherited.find(argument.name())) {
      stack.push_back(*value);
    } else {
      stack.push_back(argument.default_value().value_or(c10::IValue()));
    }
  }
  return stack;
}

Stack call_op(std::string_view op, const Arguments& inherited, std::initializer_list<Named> given) {
  const c10::OperatorHandle handle = find_op(op);
  Stack stack = bind_by_name(handle, inherited, given);
  handle.callBoxed(stack);
  return stack;
}

Stack call_op(const char* qualified_name, Stack arguments) {
  c10::Dispatcher::singleton().findSchemaOrThrow(qualified_name, "").callBoxed(arguments);
  return arguments;
}

}  // namespace foothill::vendor_ops
