#pragma once

#include "vendor_ops/attention/params.h"

/// Note [Attention for SDPA]
/// `scaled_dot_product_attention` calls the fused op with `softmax_layout="sdpa"`, which only
/// Foothill knows. It says that nothing but backward reads the statistics, and that a compressed
/// mask was allocated and not written. So the CPU's flash kernel can do the work: it is faster than
/// the tiles and gives the CPU's bits, but it does not tell a row's maximum. The logarithm of the
/// row's whole sum takes the place of that, beside a sum of 1.
namespace foothill::vendor_ops {

/// Whether the functions below can stand in for `attend` and `attend_backward`.
bool suits_flash_kernel(const Arguments& args, const AttentionParams& params);

Tensors attend_by_flash_kernel(const Arguments& args, const AttentionParams& params);
Tensors attend_backward_by_flash_kernel(const Arguments& args, const AttentionParams& params);

}  // namespace foothill::vendor_ops
