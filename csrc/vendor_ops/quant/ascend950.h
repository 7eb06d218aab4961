#pragma once

#include "vendor_ops/framework/definition.h"

namespace foothill::vendor_ops {

/// Defines an op that only the Ascend 950 has, and that Foothill does not compute. Programs can
/// name it and trace it. Other chips refuse a call, and with limits off it is not implemented.
void define_for_ascend950(const char* schema, std::string_view doc,
                          Shapes (*infer)(const Arguments&));

}  // namespace foothill::vendor_ops
