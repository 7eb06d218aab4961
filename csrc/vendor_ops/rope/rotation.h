#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

/// Rotary position embedding: each pair of a head's channels is turned by an angle.
namespace foothill::vendor_ops {

/// Which channels form a pair.
enum class RopePairs : std::uint8_t {
  /// One from each half, as in GPT-NeoX.
  kHalves,
  /// Neighbours, as in GPT-J.
  kNeighbours,
  /// As `kHalves`, within each half.
  kQuarters,
};

/// In float32. `cos` and `sin` have an element for each channel that is turned, and the channels
/// beyond those stay.
at::Tensor rope(const at::Tensor& x, const at::Tensor& cos, const at::Tensor& sin, RopePairs pairs);

/// DeepSeek's form: neighbours are pairs, and the result has the first of each pair in its first
/// half.
at::Tensor deinterleaved_rope(const at::Tensor& x, const at::Tensor& cos, const at::Tensor& sin);

}  // namespace foothill::vendor_ops
