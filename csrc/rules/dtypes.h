#pragma once

#include <c10/core/ScalarType.h>

#include <cstdint>

namespace foothill::rules {

/// A set of dtypes, one bit for each.
using Dtypes = std::uint64_t;

constexpr Dtypes dtype_bit(c10::ScalarType type) {
  return Dtypes{1} << static_cast<unsigned>(type);
}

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

inline constexpr Dtypes kHalves = kF16 | kBF16;
inline constexpr Dtypes kInts = kU8 | kI8 | kI16 | kI32 | kI64;
inline constexpr Dtypes kWideUnsigned = kU16 | kU32 | kU64;
/// What the card's own cores compute in. Most kernels lack float64.
inline constexpr Dtypes kFloats = kF16 | kBF16 | kF32;
inline constexpr Dtypes kComplex = kC64 | kC128;

inline constexpr Dtypes kAllFloats = kFloats | kF64;
inline constexpr Dtypes kNumbers = kInts | kAllFloats;
inline constexpr Dtypes kReal = kBool | kNumbers;
inline constexpr Dtypes kRealButF64 = kReal & ~kF64;
inline constexpr Dtypes kClassic = kReal | kComplex;

/// The dtypes that the records speak of. No other one is ever refused.
inline constexpr Dtypes kAny = kClassic | kWideUnsigned | kC32;

constexpr bool is_half(c10::ScalarType type) {
  return (dtype_bit(type) & kHalves) != 0;
}

}  // namespace foothill::rules
