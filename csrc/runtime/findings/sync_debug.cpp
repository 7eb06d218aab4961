#include "runtime/findings/sync_debug.h"

#include <c10/util/Exception.h>

#include <atomic>

#include "runtime/findings/journal.h"

namespace foothill::runtime {
namespace {

std::atomic<int> current_mode = 0;

}  // namespace

int sync_debug_mode() noexcept {
  return current_mode;
}

void set_sync_debug_mode(int mode) {
  TORCH_CHECK(mode >= 0 && mode <= 2, "invalid value of debug_mode, expected one of 0,1,2");
  current_mode = mode;
}

void announce_synchronization(const char* op) {
  journal::note(journal::Kind::kSynchronization, op);
  constexpr const char* kMessage = "called a synchronizing NPU operation";
  TORCH_CHECK(current_mode != 2, kMessage);
  if (current_mode == 1) {
    TORCH_WARN(kMessage);
  }
}

}  // namespace foothill::runtime
