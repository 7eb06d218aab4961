#pragma once

namespace foothill::vendor_ops {

/// Defines the ops of the `npu` namespace. Call it once, after `aten::install`.
void install();

}  // namespace foothill::vendor_ops
