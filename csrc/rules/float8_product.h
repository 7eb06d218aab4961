#pragma once

#include "rules/checks.h"

/// What torch_npu checks before it multiplies float8 matrices, in its order and its words.
namespace foothill::rules {

/// For `_scaled_mm` and its v2.
std::string float8_product(const NamedArguments& call, const chip::Family& family);
/// For `_scaled_grouped_mm` and its v2.
std::string grouped_float8_product(const NamedArguments& call, const chip::Family& family);

/// The argument, or in a v2 the first of its list. Undefined for None or an empty list.
at::Tensor first_tensor(const c10::IValue& argument);

}  // namespace foothill::rules
