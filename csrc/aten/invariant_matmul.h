#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include "rules/record.h"

namespace foothill::aten {

/// Runs a matrix product on CPU tensors, at deterministic level 2 or 3.
///
/// A BLAS sums each element in an order that depends on where it sits and on the matrix's shape.
/// Here the order depends on nothing at level 3, and at level 2 only on the number of rows, as
/// with a kernel that splits its sums to keep a card busy on a small batch.
void run_invariant_matmul(const c10::OperatorHandle& op, rules::Matmul form,
                          torch::jit::Stack& stack, int level);

}  // namespace foothill::aten
