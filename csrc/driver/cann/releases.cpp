#include "driver/cann/releases.h"

#include <utility>

namespace foothill::driver {

void Releases::settle() {
  const std::vector<Failure> failed = take();
  Releases given_up;
  for (const Failure& failure : failed) {
    given_up.run(failure.release);
  }
  if (!failed.empty()) {
    std::rethrow_exception(failed.front().error);
  }
}

void Releases::report() {
  if (const std::vector<Failure> failed = take(); !failed.empty()) {
    std::rethrow_exception(failed.front().error);
  }
}

std::vector<Releases::Failure> Releases::take() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(failed_, {});
}

}  // namespace foothill::driver
