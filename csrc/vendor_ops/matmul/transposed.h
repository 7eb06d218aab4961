#pragma once

#include "vendor_ops/framework/definition.h"

namespace foothill::vendor_ops {

/// The result of a batched product that takes `perm_x1`, `perm_x2` and `batch_split_factor`.
Shape transposed_product_shape(const Arguments& args, std::string_view left, std::string_view right,
                               at::ScalarType dtype);

}  // namespace foothill::vendor_ops
