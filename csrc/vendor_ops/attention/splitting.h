#pragma once

#include "vendor_ops/framework/definition.h"

namespace foothill::vendor_ops {

/// The ways to split a call of `npu_fusion_attention`, of its version 3, or of their gradients.
Shardings shard_attention(const Arguments& args);

}  // namespace foothill::vendor_ops
