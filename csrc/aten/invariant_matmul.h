#pragma once

#include <ATen/core/stack.h>
#include <c10/util/FunctionRef.h>

#include "rules/record.h"

namespace foothill::aten {

/// Runs a matrix product on CPU tensors, at deterministic level 2 or 3.
///
/// A BLAS sums each element in an order that depends on where it sits and on the matrix's shape.
/// Here the order depends on nothing at level 3, and at level 2 only on the number of rows, as
/// with a kernel that splits its sums to keep a card busy on a small batch.
void run_invariant_matmul(const c10::FunctionSchema& schema, rules::Matmul form,
                          torch::jit::Stack& stack, int level,
                          c10::function_ref<void(torch::jit::Stack&)> kernel);

}  // namespace foothill::aten
