#pragma once

#include <ATen/core/Tensor.h>

#include <string_view>

namespace foothill::vendor_ops {

/// A floating type that PyTorch cannot convert. Its tensors are uint8, on the CPU here.
struct SmallFloat {
  /// The nearest codes. In a tie "rint" takes the even one and "round" the one farther from zero,
  /// while "floor" always goes down. A type without inf saturates.
  at::Tensor encode(const at::Tensor& values, std::string_view round_mode) const;
  /// In float32.
  at::Tensor decode(const at::Tensor& bytes) const;

  /// 8, or 4. Then a byte holds two neighbours of the last axis, the first in its low bits.
  int bits;
  double highest;
  /// The value of a code whose top bit, the sign, is clear.
  double (*magnitude)(int code);
};

/// Huawei's own float8, whose precision tapers from 3 bits near 1 to none at 2^-22.
extern const SmallFloat kHiFloat8;
extern const SmallFloat kFloat4E2M1;
extern const SmallFloat kFloat4E1M2;

/// Numbers from 0 to 15, two to a byte along the last axis, with the first in the low bits.
at::Tensor pack_nibbles(const at::Tensor& values);
at::Tensor unpack_nibbles(const at::Tensor& bytes);

}  // namespace foothill::vendor_ops
