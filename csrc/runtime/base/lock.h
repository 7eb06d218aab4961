#pragma once

#include <mutex>

namespace foothill::runtime {

/// Holds the runtime's lock.
///
/// Note [One lock]
/// One recursive mutex guards all shared state of the runtime, so there is no lock order to get
/// wrong, and a fork takes it, so a child never sees that state half changed. Kernels run outside
/// it. Its holder must never wait for the GIL, and so must not drop a tensor either.
class Lock {
 public:
  Lock();

 private:
  std::scoped_lock<std::recursive_mutex> held_;
};

}  // namespace foothill::runtime
