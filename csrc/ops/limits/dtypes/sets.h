#pragma once

#include "ops/limits/dtype_table.h"

namespace foothill::ops::dtypes {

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

/// By default torch_npu sends an op on the 310P to the graph compiler, if the op has such a route.
/// The aclnn kernels' lists do not apply there.
inline constexpr Dtypes kGraph = kAny;

}  // namespace foothill::ops::dtypes
