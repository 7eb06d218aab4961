#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

namespace foothill::ops {

/// Whether the op is a matrix product that the deterministic level governs.
bool is_product(const c10::FunctionSchema& schema);

/// Runs such an op on CPU tensors, at level 2 or 3.
///
/// A BLAS sums each element in an order that depends on where it sits and on the matrix's shape.
/// Here the order depends on nothing at level 3, and at level 2 only on the number of rows, as
/// with a kernel that splits its sums to keep a card busy on a small batch.
void run_invariant_product(const c10::OperatorHandle& op, torch::jit::Stack& stack, int level);

}  // namespace foothill::ops
