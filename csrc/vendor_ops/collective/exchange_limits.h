#pragma once

#include "vendor_ops/framework/arguments.h"

namespace foothill::vendor_ops {

/// What the 910B and the 910_93 refuse of a dispatch or a combine whose arguments make sense.
/// `hidden` is the width of a token.
void limit_exchange(const Arguments& args, std::int64_t hidden);

}  // namespace foothill::vendor_ops
