#pragma once

#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>

#include <string>
#include <string_view>
#include <vector>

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

inline std::string no_dilation(const CheckedCall& call) {
  const std::vector<std::int64_t> dilation = call["dilation"].toIntVector();
  if (dilation.empty() || (dilation.front() == 1 && dilation.back() == 1)) {
    return {};
  }
  return c10::str("dilation only support 1, but got dilationH:", dilation.front(),
                  ", dilationW:", dilation.back());
}

}  // namespace foothill::rules
