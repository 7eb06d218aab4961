#pragma once

// See Note [PyTorch versions].

#include "torch_adapter/version.h"

namespace foothill::torch_adapter {

/// Whether the CPU's flash attention is known to take fewer heads of key than of query.
inline constexpr bool kFlashAttentionTakesGroups = FOOTHILL_TORCH_SINCE(13);

}  // namespace foothill::torch_adapter
