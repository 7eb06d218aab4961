#pragma once

// What PyTorch's tags say about an op. See Note [PyTorch versions].

#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "torch_adapter/version.h"

namespace foothill::torch_adapter {

/// Whether the op reduces a tensor, as `sum` does.
inline bool is_reduction(const c10::OperatorHandle& op) {
#if FOOTHILL_TORCH_SINCE(10)
  return op.hasTag(at::Tag::reduction);
#else
  // The ops that later versions tag.
  constexpr auto kReductions = std::to_array<std::string_view>(
      {"aten::all",       "aten::amax",          "aten::amin",
       "aten::aminmax",   "aten::any",           "aten::argmax",
       "aten::argmin",    "aten::count_nonzero", "aten::linalg_vector_norm",
       "aten::logsumexp", "aten::max",           "aten::mean",
       "aten::min",       "aten::nansum",        "aten::norm",
       "aten::prod",      "aten::std",           "aten::std_mean",
       "aten::sum",       "aten::var",           "aten::var_mean"});
  return std::ranges::count(kReductions, op.schema().name()) != 0;
#endif
}

}  // namespace foothill::torch_adapter
