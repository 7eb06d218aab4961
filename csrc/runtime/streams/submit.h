#pragma once

#include "runtime/streams/task.h"

namespace foothill::runtime {

/// The one road that all device work takes. It checks the task for races and runs it, or keeps it
/// for later.
void submit(c10::Stream stream, const Task& task);

/// The part of `submit` that checks and runs a task, for one whose turn has come. `site` is the
/// line that submitted it, or unknown for the caller's.
void run_task(c10::Stream stream, const Task& task, check::Site site);

/// Whether a task for the stream would be kept for later: by a capture, by an update of a task
/// group, or because the stream is blocked.
bool is_deferred(c10::Stream stream);
/// Whether that holds for any stream. Cheap.
bool any_is_deferred() noexcept;

/// How many tasks this process has submitted.
std::uint64_t task_count();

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
