#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "check/record.h"

namespace foothill::distributed {

using Timeout = std::chrono::milliseconds;

/// How often a blocked call checks for Ctrl-C and for failed peers.
inline constexpr Timeout kPollInterval{50};
/// Stands for no timeout. The largest duration would overflow when it is added to the time.
inline constexpr Timeout kForever = std::chrono::years(10);

/// What a card would object to in a call that has worked here.
struct Notice {
  /// Otherwise it is a hazard, which is never an error.
  bool is_refusal;
  const char* op;
  check::Site site;
  std::string text;
};

/// Lets a thread wait for calls that run on other threads, and keeps their first failure. Thread
/// safe.
class Completion {
 public:
  explicit Completion(std::size_t calls) : left_(calls) {}

  /// Once for each call. The first failure is kept.
  void finish(std::optional<std::string> failure) {
    const std::scoped_lock lock(mutex_);
    if (!failure_) {
      failure_ = std::move(failure);
    }
    --left_;
    finished_.notify_all();
  }

  /// The threads that run calls may not enter Python, so they leave these for whoever waits.
  void add_notice(Notice notice) {
    const std::scoped_lock lock(mutex_);
    notices_.push_back(std::move(notice));
  }

  bool has_notices() const {
    const std::scoped_lock lock(mutex_);
    return !notices_.empty();
  }

  std::vector<Notice> take_notices() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(notices_, {});
  }

  bool is_done() const { return left_ == 0; }

  bool wait_for(Timeout timeout) const {
    std::unique_lock lock(mutex_);
    return finished_.wait_for(lock, timeout, [this] { return is_done(); });
  }

  /// Nothing until it is done.
  std::optional<std::string> failure() const { return is_done() ? failure_ : std::nullopt; }

  /// The rank that a receive has taken its message from.
  std::atomic<int> source = -1;

 private:
  mutable std::mutex mutex_;
  mutable std::condition_variable finished_;
  std::atomic<std::size_t> left_;
  std::optional<std::string> failure_;
  std::vector<Notice> notices_;
};

}  // namespace foothill::distributed
