#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "check/footprint.h"

namespace foothill::check {

/// The pages that lie wholly inside `bytes`. Empty if there are none.
Range whole_pages_in(Range bytes);
/// The end of the page that holds the byte before `end`.
Address round_up_to_page(Address end);

/// Makes pages inaccessible while it lives, and reports the code that touches them.
///
/// An access raises SIGSEGV. The handler opens a part of the pages, reports, and lets the access go
/// on. It is installed only while a guard exists, and hands any other fault to the handler that it
/// replaced. A system call that is given a guarded page fails with EFAULT instead, so guard only
/// what no correct program can touch. The process must not fork while a method is running.
class PageGuard {
 public:
  /// Runs in the signal handler, on the thread that faulted. That thread was reading or writing the
  /// pages, so it was not inside `malloc`. `write` is unknown on processors other than x86-64.
  using OnAccess = std::function<void(Address address, std::optional<bool> write)>;

  /// Null if the process has too many guards, or the kernel refuses.
  static std::unique_ptr<PageGuard> create(Range pages, OnAccess on_access);

  /// Guards nothing by itself: call `create`.
  explicit PageGuard(Range pages) : pages_(pages) {}
  PageGuard(const PageGuard&) = delete;
  PageGuard& operator=(const PageGuard&) = delete;
  ~PageGuard();

  /// Copies guarded bytes to `to`, without a report.
  void read(Range bytes, std::byte* to) const;

 private:
  Range pages_;
};

}  // namespace foothill::check
