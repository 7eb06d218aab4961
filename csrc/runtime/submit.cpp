#include "runtime/submit.h"

#include <c10/core/AutogradState.h>
#include <c10/core/InferenceMode.h>

#include "runtime/context.h"

namespace foothill::runtime {

void submit(c10::Stream /*stream*/, const Task& task) {
  initialize();
  adopt_thread();
  task.run();
}

void adopt_thread() {
  thread_local bool adopted = false;
  // Leaving inference mode restores the autograd state that the thread had before.
  if (!adopted && !c10::InferenceMode::is_enabled()) {
    adopted = true;
    c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
  }
}

}  // namespace foothill::runtime
