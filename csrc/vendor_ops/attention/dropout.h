#pragma once

#include <ATen/core/PhiloxRNGEngine.h>

#include <cstdint>

namespace foothill::vendor_ops {

/// Says, element by element, which ones dropout keeps. That depends only on the seed, the offset
/// and the element's position, so a tile of attention can start anywhere.
class DropoutBits {
 public:
  DropoutBits(std::int64_t seed, std::int64_t offset, double keep_prob, std::int64_t position)
      : random_(seed, offset, position / kPerDraw),
        threshold_(static_cast<std::uint64_t>(keep_prob * 0x1p32)) {
    for (std::int64_t skipped = 0; skipped < position % kPerDraw; ++skipped) {
      random_();
    }
  }

  bool next() { return random_() < threshold_; }

 private:
  static constexpr std::int64_t kPerDraw = 4;

  at::Philox4_32 random_;
  std::uint64_t threshold_;
};

}  // namespace foothill::vendor_ops
