#pragma once

#include <c10/core/Stream.h>

#include <optional>

namespace foothill::runtime {

/// While it lives, this thread's CPU allocations come from the stream's cached device blocks.
///
/// Note [Lending]
/// A CPU kernel that stands in for a device kernel allocates its own results. Serving those from
/// the device's cache means that they need no copy, and that no page is faulted in twice. But a
/// result looks just like a temporary, which a card would never have seen. So only blocks that are
/// already cached are lent, and a block is counted only when `claim` makes it a result.
class Lending {
 public:
  /// With no stream, it suspends the lending of an enclosing scope.
  explicit Lending(std::optional<c10::Stream> stream);
  Lending(const Lending&) = delete;
  Lending& operator=(const Lending&) = delete;
  ~Lending();

 private:
  std::optional<c10::Stream> outer_;
};

/// Puts a CPU allocator in front of the current one, which still serves everything else.
void install_lending_allocator();

}  // namespace foothill::runtime
