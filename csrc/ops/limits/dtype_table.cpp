// A row holds what an aclnn kernel's parameter check accepts, widened by whatever its caller in
// Ascend/op-plugin casts or computes without it. Where that depends on more than a dtype, the row
// holds the union, or the op has no row: var and std, for one, run on the CPU when their correction
// is fractional. Overloads that PyTorch derives from a listed `.out` overload share its row.

#include "ops/limits/dtype_table.h"

#include <algorithm>
#include <array>
#include <cstddef>

#include "ops/limits/dtypes/activations.h"
#include "ops/limits/dtypes/images.h"
#include "ops/limits/dtypes/indexing.h"
#include "ops/limits/dtypes/layers.h"
#include "ops/limits/dtypes/pointwise.h"
#include "ops/limits/dtypes/reductions.h"

namespace foothill::ops {
namespace {

template <std::size_t... Sizes>
constexpr auto join_rows(const std::array<DtypeRow, Sizes>&... families) {
  std::array<DtypeRow, (Sizes + ...)> rows{};
  auto next = rows.begin();
  ((next = std::ranges::copy(families, next).out), ...);
  return rows;
}

constexpr auto kDtypeRows =
    join_rows(dtypes::kLayerRows, dtypes::kActivationRows, dtypes::kImageRows,
              dtypes::kPointwiseRows, dtypes::kReductionRows, dtypes::kIndexingRows);

}  // namespace

std::span<const DtypeRow> dtype_table() {
  return kDtypeRows;
}

}  // namespace foothill::ops
