#pragma once

#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>

#include <cmath>
#include <string>
#include <string_view>

#include "chip/family.h"
#include "rules/check_depth.h"

/// The functions of a call's arguments that records refer to.
namespace foothill::rules {

/// The arguments of one call. While a compiler traces, its sizes may be symbolic.
struct NamedArguments {
  const c10::FunctionSchema& schema;
  c10::ArrayRef<c10::IValue> arguments;

  const c10::IValue& operator[](std::string_view name) const {
    return arguments.at(schema.argumentIndexWithName(name).value_or(-1));
  }
};

/// Returns the kernel's own words if it refuses the call, and otherwise nothing.
using Check = std::string (*)(const NamedArguments& call, const chip::Family& family);

std::string no_dilation(const NamedArguments& call, const chip::Family& family);
std::string positive_epsilon(const NamedArguments& call, const chip::Family& family);
std::string known_rounding_mode(const NamedArguments& call, const chip::Family& family);
std::string int64_sorter(const NamedArguments& call, const chip::Family& family);
std::string few_enough_channels(const NamedArguments& call, const chip::Family& family);
std::string at_most_8192_rows(const NamedArguments& call, const chip::Family& family);
std::string unit_diagonal_in_float32(const NamedArguments& call, const chip::Family& family);
std::string at_most_eight_indexed_dimensions(const NamedArguments& call,
                                             const chip::Family& family);
std::string two_dimensional_grid(const NamedArguments& call, const chip::Family& family);

// Defects.
std::string nan_to_num_on_310p(const NamedArguments& call, const chip::Family& family);
std::string masked_assignment_on_310p(const NamedArguments& call, const chip::Family& family);

using Condition = bool (*)(const NamedArguments& call);

/// Whether an addition has a factor or a number, which the CPU rounds to half precision first.
inline bool has_factor_or_number(const NamedArguments& call) {
  return !call["alpha"].toScalar().equal(1) || !call["other"].isTensor() ||
         call["self"].toTensor().dtype() != call["other"].toTensor().dtype();
}

/// With a fractional one, `var` and `std` run on the CPU.
inline bool has_whole_correction(const NamedArguments& call) {
  const double correction = call["correction"].toOptional<c10::Scalar>().value_or(1).toDouble();
  return correction == std::floor(correction);
}

inline bool is_not_half_to_float(const NamedArguments& call) {
  return !call["half_to_float"].toBool();
}

/// Whether the op is a step of one that the card has a kernel for, and not a call of the program's.
inline bool is_inside_a_card_kernel(const NamedArguments& /*call*/) {
  return check_depth() == CheckDepth::kExempt;
}

}  // namespace foothill::rules
