#pragma once

#include <c10/util/FunctionRef.h>

#include <atomic>
#include <cstddef>

/// Note [The dry run]
/// A dry run allocates all that a real one does, and leaves out the work on large tensors, whose
/// pages are then never touched. Small tensors are computed, so lengths, positions and control flow
/// stay right. What is not computed holds a stand-in, and so does all that follows from one.
/// docs/dry-run.md has the rules.
namespace foothill::runtime::dry {

namespace detail {
inline std::atomic<std::size_t> threshold = 0;
}

/// The size from which a tensor is large, or 0 outside a dry run.
inline std::size_t threshold() noexcept {
  return detail::threshold.load(std::memory_order_relaxed);
}

inline bool is_on() noexcept {
  return threshold() != 0;
}

/// Call it before the device is used. Later, only the size of a threshold may change.
void configure(std::size_t threshold, bool passes_a_full_card) noexcept;

/// Whether an allocation that does not fit is granted all the same.
bool passes_a_full_card() noexcept;

/// Runs `work`, and returns false if it failed. Ctrl-C and a full card are still thrown.
bool attempt(c10::function_ref<void()> work);

/// `forget` is called while an exception is being handled. It clears what the exception has left in
/// Python, or returns false if the exception must go on.
void set_error_filter(bool (*forget)());

}  // namespace foothill::runtime::dry
