#pragma once

#include <cstdint>

/// Note [Judged once]
/// An op is judged at the outermost level that the card has a kernel for. What PyTorch's composite
/// kernel calls inside such an op never runs on a card, and neither does the backward of that, so
/// both are exempt.
namespace foothill::ops {

/// How the calling thread's next op stands towards the chip's limits.
enum class Standing : std::uint8_t {
  /// Real tensors are judged. Fake ones are not: a compiler traces the same op many times.
  kOutermost,
  /// Fake tensors are judged too.
  kTraced,
  /// Inside an op that a card decomposes as well. Its choice of memory format is not the user's.
  kDecomposed,
  kExempt,
};

Standing standing() noexcept;
/// Returns the previous one.
Standing set_standing(Standing next) noexcept;

/// Raises the standing for its lifetime, and never lowers it.
class StandingScope {
 public:
  explicit StandingScope(Standing least);
  StandingScope(const StandingScope&) = delete;
  StandingScope& operator=(const StandingScope&) = delete;
  ~StandingScope();

 private:
  Standing previous_;
  std::uint64_t first_node_;
};

/// `Exempt<f>::call` is `f`, for a kernel of the card's that Foothill builds out of other ops.
template <auto Function>
struct Exempt;

template <typename Result, typename... Args, Result (*Function)(Args...)>
struct Exempt<Function> {
  static Result call(Args... args) {
    const StandingScope scope(Standing::kExempt);
    return Function(args...);
  }
};

bool in_backward();
/// Whether the calling thread is running the backward of an exempt op.
bool in_exempt_backward();

}  // namespace foothill::ops
