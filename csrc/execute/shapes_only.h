#pragma once

#include <optional>
#include <vector>

#include "execute/executor.h"
#include "execute/operator.h"
#include "runtime/numerics/generator.h"

namespace foothill::execute {

/// A call whose results are allocated and not yet computed. Its tensors are CPU aliases that know
/// device memory by address only, as a card's graph does.
struct OpNode final : runtime::Node {
  void run(c10::Stream stream) const override;
  bool is_indexed() const override { return op->info.is_indexed; }
  void add_indexed_accesses(runtime::Accesses& accesses) const override;

  OperatorPtr op;
  Stack arguments;
  /// One for each tensor among the results. Undefined where the result is an argument, or None.
  std::vector<at::Tensor> outputs;
  Numerics numerics;
  std::optional<runtime::RandomDraw> random;
};

/// A new device tensor with the geometry of `like`, as a result of the call's task.
at::Tensor allocate_result(OpCall& call, const at::Tensor& like);

/// The place of the argument that an in-place or `out=` op returns as the result with that alias.
std::size_t returned_argument(const c10::FunctionSchema& schema, const c10::AliasInfo& alias);

/// The executor that computes nothing. It allocates results of the shapes that the op infers, and
/// returns an `OpNode` that fills them when it is run. It needs the emulator.
const Executor& shapes_only();

}  // namespace foothill::execute
