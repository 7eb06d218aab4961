// Sources: "Ascend HiFloat8 Format for Deep Learning" (arXiv 2409.16626), and the Open Compute
// Project's specification of microscaling formats.

#include "vendor_ops/quant/small_floats.h"

#include <ATen/ops/bucketize.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/tensor.h>

#include <bit>
#include <cmath>
#include <limits>
#include <vector>

namespace foothill::vendor_ops {
namespace {

constexpr int kHiFloat8Infinity = 0x6F;
/// In the place of a negative zero.
constexpr int kHiFloat8NaN = 0x80;

int codes_in(int bits) {
  return static_cast<int>(1U << static_cast<unsigned>(bits));
}

/// After the sign, a prefix says how many bits the exponent has: 11 is four, 10 three, 01 two, 001
/// one and 0001 none. They are its sign, and its magnitude without the leading one. The rest is the
/// mantissa. After 0000 come three bits of a tiny power of two.
double hifloat8_magnitude(int code) {
  if (code < 8) {
    return code == 0 ? 0 : std::ldexp(1, code - 23);
  }
  const int exponent_bits =
      code >= 32 ? (code / 32) + 1 : static_cast<int>(std::bit_width(code / 16U));
  const int steps = codes_in(std::min(3, 5 - exponent_bits));
  const int half = codes_in(exponent_bits) / 2;
  const int field = (code / steps) % codes_in(exponent_bits);
  const int exponent = field < half ? half + field : -field;
  return std::ldexp(1 + (static_cast<double>(code % steps) / steps), exponent);
}

double e2m1_magnitude(int code) {
  return code < 2 ? code * 0.5 : std::ldexp(2 + (code % 2), (code / 2) - 2);
}

at::Tensor magnitudes_of(const SmallFloat& type) {
  std::vector<float> magnitudes(codes_in(type.bits - 1));
  for (int code = 0; code < std::ssize(magnitudes); ++code) {
    magnitudes[code] = static_cast<float>(type.magnitude(code));
  }
  return at::tensor(magnitudes);
}

}  // namespace

constexpr SmallFloat kHiFloat8{.bits = 8, .highest = 32768, .magnitude = hifloat8_magnitude};
constexpr SmallFloat kFloat4E2M1{.bits = 4, .highest = 6, .magnitude = e2m1_magnitude};
constexpr SmallFloat kFloat4E1M2{
    .bits = 4, .highest = 1.75, .magnitude = [](int code) { return code * 0.25; }};

at::Tensor SmallFloat::encode(const at::Tensor& values, std::string_view round_mode) const {
  // HiFloat8's inf has the code of the value after `highest`, so an overflow rounds to it.
  const auto [steps, codes] = magnitudes_of(*this).sort();
  const at::Tensor x = values.to(at::kFloat).contiguous();
  const at::Tensor size = x.abs();
  const at::Tensor is_negative = x.signbit();
  const at::Tensor above = at::bucketize(size, steps).clamp_(1, steps.size(0) - 1);
  const at::Tensor lower = steps.take(above.sub(1));
  const at::Tensor upper = steps.take(above);
  const at::Tensor middle = lower.add(upper).div_(2);
  at::Tensor goes_up = size.ge(middle);
  if (round_mode == "floor") {
    goes_up = size.gt(lower).logical_and_(is_negative).logical_or_(size.ge(upper));
  } else if (round_mode == "rint") {
    goes_up.logical_and_(size.ne(middle).logical_or_(codes.take(above).remainder(2).eq(0)));
  }
  const at::Tensor code = codes.take(above.sub(1).add_(goes_up));
  if (bits == 4) {
    return pack_nibbles(code.add(is_negative, 8).masked_fill_(x.isnan(), 0));
  }
  return code.add(is_negative.logical_and(code), 128)
      .masked_fill_(x.isnan(), kHiFloat8NaN)
      .to(at::kByte);
}

at::Tensor SmallFloat::decode(const at::Tensor& bytes) const {
  const at::Tensor magnitudes = magnitudes_of(*this);
  if (bits == 8) {
    magnitudes[kHiFloat8Infinity].fill_(std::numeric_limits<float>::infinity());
  }
  const at::Tensor table = at::stack({magnitudes, magnitudes.neg()}).flatten();
  if (bits == 8) {
    table[kHiFloat8NaN].fill_(std::numeric_limits<float>::quiet_NaN());
  }
  const at::Tensor codes = bytes.view(at::kByte);
  return table.take((bits == 4 ? unpack_nibbles(codes) : codes).to(at::kLong));
}

at::Tensor pack_nibbles(const at::Tensor& values) {
  const at::Tensor pairs = values.unflatten(-1, {values.size(-1) / 2, 2});
  return pairs.select(-1, 0).add(pairs.select(-1, 1), 16).to(at::kByte);
}

at::Tensor unpack_nibbles(const at::Tensor& bytes) {
  return at::stack({bytes.bitwise_and(15), bytes.bitwise_right_shift(4)}, -1).flatten(-2);
}

}  // namespace foothill::vendor_ops
