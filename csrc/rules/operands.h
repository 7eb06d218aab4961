#pragma once

#include <c10/core/TensorImpl.h>
#include <c10/util/SmallVector.h>

namespace foothill::rules {

/// One tensor of a call.
struct Operand {
  /// Its argument's place in the schema.
  std::size_t argument;
  c10::TensorImpl* tensor;

  c10::ScalarType type() const { return c10::typeMetaToScalarType(tensor->dtype()); }
  bool is_on_card() const { return tensor->device().is_privateuseone(); }
};

using Operands = c10::SmallVector<Operand, 6>;

}  // namespace foothill::rules
