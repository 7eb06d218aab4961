#pragma once

#include <exception>
#include <functional>
#include <mutex>
#include <vector>

namespace foothill::driver {

/// Gives things back to CANN where no exception may be thrown. A release that fails is neither lost
/// nor hidden: `settle` tries it again, and throws its error. Thread safe.
class Releases {
 public:
  template <typename Release>
  void run(const Release& release) noexcept {
    try {
      release();
    } catch (const std::exception&) {
      const std::scoped_lock lock(mutex_);
      failed_.push_back({.release = release, .error = std::current_exception()});
    }
  }

  /// Each failed release gets one more try. Throws the oldest error, if there is any.
  void settle();
  /// Throws it without another try.
  void report();

 private:
  struct Failure {
    std::function<void()> release;
    std::exception_ptr error;
  };

  std::vector<Failure> take();

  std::mutex mutex_;
  std::vector<Failure> failed_;
};

}  // namespace foothill::driver
