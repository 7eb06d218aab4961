#pragma once

#include <cstdint>

/// Note [Checked once]
/// An op is checked against the chip's limits at the outermost level that the card has a kernel
/// for. What PyTorch's composite kernel calls inside such an op never runs on a card, and neither
/// does the backward of that, so both are exempt.
namespace foothill::rules {

/// Where the calling thread is in a nest of ops, which decides whether its next op is checked.
enum class CheckDepth : std::uint8_t {
  /// Outside any op. Real tensors are checked. Fake ones are not, since a compiler traces the same
  /// op many times.
  kOutermost,
  /// In the one pass over a compiler's graph that checks fake tensors too.
  kTraced,
  /// Inside an op that a card decomposes as well. Its choice of memory format is not the user's.
  kDecomposed,
  /// Inside an op that is one kernel on a card. Nothing is checked.
  kExempt,
};

CheckDepth check_depth() noexcept;
/// Returns the previous one.
CheckDepth set_check_depth(CheckDepth next) noexcept;

/// Sets the depth to at least `least` for its lifetime.
class CheckDepthScope {
 public:
  explicit CheckDepthScope(CheckDepth least);
  CheckDepthScope(const CheckDepthScope&) = delete;
  CheckDepthScope& operator=(const CheckDepthScope&) = delete;
  ~CheckDepthScope();

 private:
  CheckDepth previous_;
  std::uint64_t first_node_;
};

/// `Exempt<f>::call` is `f`, for a kernel of the card's that Foothill builds out of other ops.
template <auto Function>
struct Exempt;

template <typename Result, typename... Args, Result (*Function)(Args...)>
struct Exempt<Function> {
  static Result call(Args... args) {
    const CheckDepthScope scope(CheckDepth::kExempt);
    return Function(args...);
  }
};

/// Whether autograd is running a node on the calling thread.
bool in_backward();
/// Whether the calling thread is running the backward of an exempt op.
bool in_exempt_backward();

}  // namespace foothill::rules
