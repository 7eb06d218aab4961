#pragma once

namespace foothill::runtime {

/// 0 does nothing, 1 warns and 2 raises whenever the program makes the host wait for a stream.
int sync_debug_mode() noexcept;
void set_sync_debug_mode(int mode);

/// Call it before such a wait.
void announce_synchronization(const char* op);

}  // namespace foothill::runtime
