#include "ops/limits/dtype_table.h"

#include <array>

namespace foothill::ops {
namespace {

using namespace dtypes;

constexpr Dtypes kFloats = kF16 | kBF16 | kF32;

constexpr auto kDtypeRows = std::to_array<DtypeRow>({
    {"mm mm.out", "*", "aclnnMm", kFloats, kFloats, "hicann/ops-nn matmul/mat_mul_v3"},
    {"silu silu.out silu_", "self", "aclnnSilu", kFloats, kFloats,
     "hicann/ops-nn activation/swish"},
});

}  // namespace

std::span<const DtypeRow> dtype_table() {
  return kDtypeRows;
}

}  // namespace foothill::ops
