#pragma once

#include "vendor_ops/framework/arguments.h"

/// What the kernels of DeepSeek's sparse attention refuse on the 910B and the A3. They are built
/// for that model's sizes. The arguments are already known to fit together.
namespace foothill::vendor_ops {

void limit_indexer(const Arguments& args);
void limit_sparse_attention(const Arguments& args);

}  // namespace foothill::vendor_ops
