#pragma once

#include <c10/core/Allocator.h>

namespace foothill::runtime {

/// Host memory that a card's kernels use in place. Its tensors are on the current card, and take
/// none of that card's memory. Only the emulator has it.
c10::Allocator& swapped_allocator();

}  // namespace foothill::runtime
