#pragma once

#include <c10/core/ScalarType.h>

#include <cstdint>
#include <span>
#include <string_view>

namespace foothill::ops {

/// A set of dtypes, one bit for each.
using Dtypes = std::uint64_t;

constexpr Dtypes dtype_bit(c10::ScalarType type) {
  return Dtypes{1} << static_cast<unsigned>(type);
}

namespace dtypes {

inline constexpr Dtypes kBool = dtype_bit(c10::kBool);
inline constexpr Dtypes kU8 = dtype_bit(c10::kByte);
inline constexpr Dtypes kU16 = dtype_bit(c10::kUInt16);
inline constexpr Dtypes kU32 = dtype_bit(c10::kUInt32);
inline constexpr Dtypes kU64 = dtype_bit(c10::kUInt64);
inline constexpr Dtypes kI8 = dtype_bit(c10::kChar);
inline constexpr Dtypes kI16 = dtype_bit(c10::kShort);
inline constexpr Dtypes kI32 = dtype_bit(c10::kInt);
inline constexpr Dtypes kI64 = dtype_bit(c10::kLong);
inline constexpr Dtypes kF16 = dtype_bit(c10::kHalf);
inline constexpr Dtypes kBF16 = dtype_bit(c10::kBFloat16);
inline constexpr Dtypes kF32 = dtype_bit(c10::kFloat);
inline constexpr Dtypes kF64 = dtype_bit(c10::kDouble);
inline constexpr Dtypes kC32 = dtype_bit(c10::kComplexHalf);
inline constexpr Dtypes kC64 = dtype_bit(c10::kComplexFloat);
inline constexpr Dtypes kC128 = dtype_bit(c10::kComplexDouble);

/// No other dtype is ever refused. As a row's value: no source was found, so nothing is refused.
inline constexpr Dtypes kAny = kBool | kU8 | kU16 | kU32 | kU64 | kI8 | kI16 | kI32 | kI64 | kF16 |
                               kBF16 | kF32 | kF64 | kC32 | kC64 | kC128;

}  // namespace dtypes

/// The dtypes that one of the card's kernels takes. A call with an empty input is not
/// judged. An overload may have several rows, one for each argument.
struct DtypeRow {
  /// Overloads of aten, with spaces between them: "mm mm.out", "add.Tensor add_.Tensor".
  std::string_view overloads;
  /// The schema's name of the tensor, or list of tensors, that is judged. Or "*", for the type that
  /// all tensor arguments but `out=` promote to; a `Scalar` argument takes no part in that.
  std::string_view argument;
  /// The function that the error names.
  std::string_view kernel;
  /// On the 910B and the 910_93.
  Dtypes on_910;
  /// On the 310P, where bfloat16 is refused whatever this says.
  Dtypes on_310p;
  /// The repository and the folder of the kernel's parameter check.
  std::string_view source;
};

std::span<const DtypeRow> dtype_table();

}  // namespace foothill::ops
