#pragma once

#include <c10/core/Stream.h>
#include <c10/util/FunctionRef.h>

#include <string_view>

namespace foothill::runtime {

/// One piece of device work.
struct Task {
  std::string_view name;
  c10::function_ref<void()> run;
};

/// The one road that all device work takes.
void submit(c10::Stream stream, const Task& task);

/// Makes autograd run backward on the calling thread, the first time that a thread calls this.
///
/// Note [Backward on the calling thread]
/// PyTorch's device threads would cost a hand-over on every backward, bring a second OpenMP pool
/// that competes with the first, and ignore a later `set_num_threads`, which changes the bits.
/// `torch.autograd.set_multithreading_enabled(True)` brings a card's threading back.
void adopt_thread();

}  // namespace foothill::runtime
