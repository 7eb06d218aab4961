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
  return value.isNone() ? std::vector<std::int64_t>() : value.toIntVector();
}

std::int64_t Arguments::integer(std::string_view name, std::int64_t otherwise) const {
  const c10::IValue& value = (*this)[name];
  return value.isNone() ? otherwise : value.toInt();
}

bool Arguments::flag(std::string_view name) const {
  const c10::IValue& value = (*this)[name];
  return !value.isNone() && value.toBool();
}

c10::OperatorHandle find_op(std::string_view name) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(c10::str("npu::", name).c_str(), "");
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
