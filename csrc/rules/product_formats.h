#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "rules/op_info.h"
#include "rules/operands.h"

/// Which kernel a matrix product gets for the formats of its operands. See Note [Internal formats].
namespace foothill::rules::formats {

enum class ProductKernel : std::uint8_t {
  /// Its operands are plain, or the op is no such product.
  kUsual,
  /// A plain matrix times one in FRACTAL_NZ.
  kWeightNz,
  /// No aclnn kernel takes these formats, which leaves the graph compiler.
  kNone,
};

ProductKernel product_kernel(const OpInfo& op, std::span<const Operand> operands,
                             const chip::Family& family);

/// What the kernel for a weight in FRACTAL_NZ says against the call, or nothing.
std::string weight_nz_error(const OpInfo& op, std::span<const Operand> operands,
                            const chip::Family& family);

}  // namespace foothill::rules::formats
