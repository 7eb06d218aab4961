#pragma once

#include "execute/dry/shapes.h"

namespace foothill::execute::dry {

/// The floating-point operations of a matrix product, a convolution or attention, and 0 for any
/// other op. As in PyTorch's `FlopCounterMode`, a multiply-add is two, and a mask saves none.
double flops_of(const rules::OpInfo& op, Values arguments, Values results);

}  // namespace foothill::execute::dry
