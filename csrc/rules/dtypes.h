#pragma once

#include <c10/core/ScalarType.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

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

inline constexpr Dtypes kHalves = kF16 | kBF16;
inline constexpr Dtypes kInts = kU8 | kI8 | kI16 | kI32 | kI64;
inline constexpr Dtypes kWideUnsigned = kU16 | kU32 | kU64;
inline constexpr Dtypes kAllFloats = kHalves | kF32 | kF64;

struct DtypeName {
  c10::ScalarType type;
  std::string_view in_table;
  std::string_view in_cann;
};

/// In the order of the vendor's lists.
inline constexpr auto kDtypeNames = std::to_array<DtypeName>({
    {c10::kFloat, "f32", "DT_FLOAT"},
    {c10::kHalf, "f16", "DT_FLOAT16"},
    {c10::kBFloat16, "bf16", "DT_BFLOAT16"},
    {c10::kDouble, "f64", "DT_DOUBLE"},
    {c10::kChar, "i8", "DT_INT8"},
    {c10::kShort, "i16", "DT_INT16"},
    {c10::kInt, "i32", "DT_INT32"},
    {c10::kLong, "i64", "DT_INT64"},
    {c10::kByte, "u8", "DT_UINT8"},
    {c10::kUInt16, "u16", "DT_UINT16"},
    {c10::kUInt32, "u32", "DT_UINT32"},
    {c10::kUInt64, "u64", "DT_UINT64"},
    {c10::kBool, "bool", "DT_BOOL"},
    {c10::kComplexHalf, "c32", "DT_COMPLEX32"},
    {c10::kComplexFloat, "c64", "DT_COMPLEX64"},
    {c10::kComplexDouble, "c128", "DT_COMPLEX128"},
    {c10::kFloat8_e4m3fn, "e4m3", "DT_FLOAT8_E4M3FN"},
    {c10::kFloat8_e5m2, "e5m2", "DT_FLOAT8_E5M2"},
    {c10::kFloat8_e8m0fnu, "e8m0", "DT_FLOAT8_E8M0"},
});

/// The dtypes that the table of limits speaks of. It refuses no other one.
inline constexpr Dtypes kAny = [] {
  Dtypes all = 0;
  for (const DtypeName& each : kDtypeNames) {
    all |= dtype_bit(each.type);
  }
  return all;
}();

/// The dtype's name in CANN's errors.
constexpr std::string_view cann_name(c10::ScalarType type) {
  const auto* const found = std::ranges::find(kDtypeNames, type, &DtypeName::type);
  return found == kDtypeNames.end() ? "DT_UNDEFINED" : found->in_cann;
}

constexpr bool is_half(c10::ScalarType type) {
  return (dtype_bit(type) & kHalves) != 0;
}

}  // namespace foothill::rules
