#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

/// Note [Saturation]
/// Older chips give the largest finite value where a computation overflows, and set a flag. An inf
/// that a program supplies is no overflow, so a call that is given one keeps the CPU's result.
namespace foothill::rules::saturation {

/// Whether the current chip saturates, and the limits are on.
bool is_on();

/// For a call's arguments, on the host: whether an inf among its results would be an overflow.
bool are_finite(c10::ArrayRef<c10::IValue> arguments);

/// Replaces the infinities of results on the host. `op` is for the report.
void saturate(const char* op, c10::ArrayRef<c10::IValue> results);

/// Whether anything has overflowed since the flag was cleared.
bool has_overflowed() noexcept;
void clear_overflow() noexcept;

}  // namespace foothill::rules::saturation
