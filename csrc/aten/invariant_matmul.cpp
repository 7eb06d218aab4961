#include "aten/invariant_matmul.h"

#include <ATen/Dispatch.h>
#include <ATen/OpMathType.h>
#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/zeros.h>

#include <algorithm>

#include "runtime/numerics/determinism.h"

namespace foothill::aten {
namespace {

constexpr std::int64_t kSmallBatch = 64;
constexpr std::int64_t kRowsAtOnce = 8;

/// For contiguous [batch, rows, depth] and [batch, depth, columns]. Sums in the order of depth.
template <typename T>
void accumulate(const at::Tensor& first, const at::Tensor& second, const at::Tensor& result) {
  const std::int64_t rows = first.size(1);
  const std::int64_t depth = first.size(2);
  const std::int64_t columns = second.size(2);
  const std::int64_t groups = (rows + kRowsAtOnce - 1) / kRowsAtOnce;
  const T* const left = first.const_data_ptr<T>();
  const T* const right = second.const_data_ptr<T>();
  T* const sums = result.mutable_data_ptr<T>();
  at::parallel_for(0, first.size(0) * groups, 1, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t group = begin; group < end; ++group) {
      const std::int64_t matrix = group / groups;
      const std::int64_t top = (matrix * rows) + (group % groups * kRowsAtOnce);
      const std::int64_t bottom = std::min(top + kRowsAtOnce, (matrix + 1) * rows);
      for (std::int64_t step = 0; step < depth; ++step) {
        const T* const line = right + (((matrix * depth) + step) * columns);
        for (std::int64_t row = top; row < bottom; ++row) {
          const T factor = left[(row * depth) + step];
          T* const out = sums + (row * columns);
          for (std::int64_t column = 0; column < columns; ++column) {
            out[column] += factor * line[column];
          }
        }
      }
    }
  });
}

/// In the type that the CPU accumulates in, and shaped [batch, rows, columns].
at::Tensor multiply(at::Tensor first, at::Tensor second, int level) {
  second = second.dim() == 1 ? second.unsqueeze(1) : second;
  if (first.dim() == 2) {
    first = first.unsqueeze(0);
    second = second.unsqueeze(0);
  }
  const at::ScalarType wide = at::toOpMathType(first.scalar_type());
  const auto prepared = [wide](const at::Tensor& operand) {
    return operand.to(wide).resolve_conj().resolve_neg().contiguous();
  };
  const bool split =
      level < runtime::kBatchInvariant && first.size(0) * first.size(1) < kSmallBatch;
  const auto firsts = first.tensor_split(split ? 2 : 1, 2);
  const auto seconds = second.tensor_split(split ? 2 : 1, 1);
  at::Tensor total;
  for (std::size_t part = 0; part < firsts.size(); ++part) {
    const at::Tensor sums = at::zeros({first.size(0), first.size(1), second.size(2)}, wide);
    AT_DISPATCH_FLOATING_AND_COMPLEX_TYPES(wide, "invariant product", [&] {
      accumulate<scalar_t>(prepared(firsts[part]), prepared(seconds[part]), sums);
    });
    total = total.defined() ? total.add_(sums) : sums;
  }
  return total;
}

}  // namespace

void run_invariant_matmul(const c10::FunctionSchema& schema, rules::Matmul form,
                          torch::jit::Stack& stack, int level,
                          c10::function_ref<void(torch::jit::Stack&)> kernel) {
  const auto given = torch::jit::last(stack, schema.arguments().size()).vec();
  const bool adds = form == rules::Matmul::kAdded;
  const at::Tensor& first = given[adds ? 1 : 0].toTensor();
  const at::Tensor& second = given[adds ? 2 : 1].toTensor();
  const at::Tensor addend = adds ? given[0].toTensor().clone() : at::Tensor();

  // The usual kernel checks the arguments and shapes the result. Its values are then replaced.
  kernel(stack);
  const at::Tensor& result = stack.back().toTensor();
  if (!result.is_floating_point() && !result.is_complex()) {
    return;  // Sums of integers are exact in any order.
  }
  const at::Tensor values = multiply(first, second, level).view(result.sizes());
  if (adds) {
    values.mul_(given[4].toScalar());
    if (!given[3].toScalar().equal(0)) {  // With a beta of 0, NaNs in the addend are ignored.
      values.add_(addend.to(values.scalar_type()).mul(given[3].toScalar()));
    }
  }
  result.copy_(values);
}

}  // namespace foothill::aten
