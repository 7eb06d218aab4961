#pragma once

#include <sys/types.h>

#include <atomic>
#include <map>
#include <mutex>
#include <optional>

#include "driver/cann/acl.h"

namespace foothill::driver {

/// This process's hold on CANN, from aclInit to aclFinalize, and on the cards that it has named.
/// Thread safe.
class Session {
 public:
  /// Keeps the session from closing. CANN is called only while one of these lives.
  class Use {
   public:
    /// Throws unless the session is open. Makes the card's context the thread's, as nearly every
    /// call needs; with no device, that of the card which the session began with.
    explicit Use(Session& session, std::optional<int> device = std::nullopt);
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    ~Use();

   private:
    Session& session_;
  };

  /// Loads the library on first use. Throws MissingLibrary.
  const Acl& acl();

  void open(int device);
  /// False in a forked child, where CANN's state is unusable.
  bool is_open() const noexcept;
  /// Waits for every Use, and refuses new ones.
  void begin_closing();
  void close();

  int first_device() const { return first_device_; }
  /// Each card that has been started, and its context.
  std::map<int, void*> contexts();

 private:
  void enter(int device);

  std::recursive_mutex mutex_;
  std::optional<Acl> acl_;
  /// Null while a card has been started and its context is not yet known.
  std::map<int, void*> contexts_;
  /// Nothing before aclInit, and false if another library of the process called that first.
  std::optional<bool> must_finalize_;
  int first_device_ = 0;
  std::atomic<pid_t> owner_ = 0;
  std::atomic<int> uses_ = 0;
};

}  // namespace foothill::driver
