#pragma once

#include "vendor_ops/framework/arguments.h"

namespace foothill::vendor_ops {

/// Refuses what the kernel of `npu_mla_prolog_v2` and `_v3` is not built for. The arguments must
/// already fit each other.
void limit_mla_prolog(const Arguments& args, bool is_v3);

}  // namespace foothill::vendor_ops
