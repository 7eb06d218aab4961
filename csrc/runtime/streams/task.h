#pragma once

#include <c10/core/Stream.h>
#include <c10/util/FunctionRef.h>
#include <c10/util/SmallVector.h>

#include <functional>
#include <span>

#include "check/checker.h"

namespace foothill::runtime {

using Accesses = c10::SmallVector<check::Access, 4>;

/// A task's work, kept for later. It knows device memory by address only, as a card's graph does.
using Step = std::function<void(c10::Stream)>;

/// One piece of device work. `run` and `record` add the accesses that could not be known before,
/// such as those to its results.
struct Task {
  /// Must live for ever.
  const char* name;
  std::span<const check::Access> accesses;
  c10::function_ref<void(Accesses& revealed)> run;
  /// Called instead of `run` during a capture. It allocates the results, and computes nothing.
  c10::function_ref<Step(Accesses& revealed)> record;
  /// Whether `run` only starts a job, which sees for itself to its order among the stream's other
  /// jobs. See Note [Work in flight].
  bool starts_job = false;
};

}  // namespace foothill::runtime
