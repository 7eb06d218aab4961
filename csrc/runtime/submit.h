#pragma once

#include <c10/core/Stream.h>
#include <c10/util/FunctionRef.h>
#include <c10/util/SmallVector.h>

#include <span>

#include "check/checker.h"

namespace foothill::runtime {

using Accesses = c10::SmallVector<check::Access, 4>;

/// One piece of device work.
struct Task {
  /// Must live for ever.
  const char* name;
  std::span<const check::Access> accesses;
  /// Does the work, and adds the accesses that could not be known before, such as its results.
  c10::function_ref<void(Accesses& revealed)> run;
};

/// The one road that all device work takes: checks the task for races, and runs it.
void submit(c10::Stream stream, const Task& task);

/// Whether anything will look at a task's accesses.
bool wants_accesses();

/// ASCEND_LAUNCH_BLOCKING=1: the host waits for every task.
bool launches_block();

/// Makes autograd run backward on the calling thread, the first time that a thread calls this.
///
/// Note [Backward on the calling thread]
/// PyTorch's device threads would cost a hand-over on every backward, bring a second OpenMP pool
/// that competes with the first, and ignore a later `set_num_threads`, which changes the bits.
/// `torch.autograd.set_multithreading_enabled(True)` brings a card's threading back.
void adopt_thread();

}  // namespace foothill::runtime
