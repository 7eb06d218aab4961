#pragma once

#include <deque>
#include <string>

#include "vendor_ops/framework/definition.h"

namespace foothill::vendor_ops {

/// A definition that PyTorch knows. It lives for ever.
struct RegisteredOp {
  /// False for an op that only calls others.
  bool has_kernels() const {
    return definition.composite == nullptr && definition.formula == nullptr;
  }

  Definition definition;
  /// Such as "npu::npu_rms_norm". Errors, findings and `foothill.allow` use it.
  c10::OperatorName name;
  /// The overload that has the kernels. It differs from `name` under Note [Returned arguments].
  c10::OperatorName kernel_name;
};

/// Defines the ops of every `Registration`. Call it once, after `aten::install`.
void install();

const std::deque<RegisteredOp>& registered_ops();

}  // namespace foothill::vendor_ops
