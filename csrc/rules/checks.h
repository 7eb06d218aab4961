#pragma once

#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>

#include <string>
#include <string_view>

#include "chip/family.h"

/// The kernels' checks of shapes and attributes, which records refer to.
namespace foothill::rules {

/// The call that a check looks at. While a compiler traces, its sizes may be symbolic.
struct CheckedCall {
  const c10::FunctionSchema& schema;
  c10::ArrayRef<c10::IValue> arguments;
  const chip::Family& family;

  const c10::IValue& operator[](std::string_view name) const {
    return arguments.at(schema.argumentIndexWithName(name).value_or(-1));
  }
};

/// Returns the kernel's own words if it refuses the call, and otherwise nothing.
using Check = std::string (*)(const CheckedCall& call);

}  // namespace foothill::rules
