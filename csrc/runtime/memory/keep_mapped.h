#pragma once

#include <span>

#include "check/checker.h"

namespace foothill::runtime {

/// While it lives, no segment that holds one of the accesses goes back to the driver. It is for
/// work that knows memory by address only, and would crash the host if another thread released it.
class KeepMapped {
 public:
  /// The accesses must outlive it.
  explicit KeepMapped(std::span<const check::Access> accesses);
  KeepMapped(const KeepMapped&) = delete;
  KeepMapped& operator=(const KeepMapped&) = delete;
  ~KeepMapped();

  /// Whether any of the bytes must stay. The caller holds the lock.
  static bool covers(check::Range bytes);

 private:
  std::span<const check::Access> accesses_;
};

}  // namespace foothill::runtime
