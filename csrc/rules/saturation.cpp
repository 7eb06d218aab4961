#include "rules/saturation.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <limits>

#include "rules/adjustments.h"
#include "rules/dtypes.h"
#include "runtime/base/context.h"
#include "runtime/findings/limits.h"

namespace foothill::rules::saturation {
namespace {

std::atomic<bool> overflowed = false;

bool is_float_tensor(const c10::IValue& value) {
  return value.isTensor() && value.toTensor().defined() &&
         (dtype_bit(value.toTensor().scalar_type()) & kAllFloats) != 0;
}

bool is_finite(const c10::IValue& value) {
  if (value.isList()) {
    return are_finite(value.toListRef());
  }
  if (value.isDouble()) {
    return std::isfinite(value.toDouble());
  }
  return !is_float_tensor(value) || value.toTensor().isfinite().all().item<bool>();
}

}  // namespace

bool is_on() {
  return runtime::limits::enforced() && runtime::current_chip().family->saturates;
}

bool are_finite(c10::ArrayRef<c10::IValue> arguments) {
  return std::ranges::all_of(arguments, is_finite);
}

void saturate(const char* op, c10::ArrayRef<c10::IValue> results) {
  for (const c10::IValue& result : results) {
    // float64 runs on the AI CPU, which has inf.
    if (is_float_tensor(result) && result.toTensor().scalar_type() != at::kDouble &&
        result.toTensor().isinf().any().item<bool>() &&
        differs(op, "An overflow gives the largest finite value, and not inf.")) {
      result.toTensor().nan_to_num_(std::numeric_limits<double>::quiet_NaN());
      overflowed = true;
    }
  }
}

bool has_overflowed() noexcept {
  return overflowed;
}

void clear_overflow() noexcept {
  overflowed = false;
}

}  // namespace foothill::rules::saturation
