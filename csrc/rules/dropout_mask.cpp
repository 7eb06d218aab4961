#include "rules/dropout_mask.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/pow.h>

#include "rules/check_depth.h"

namespace foothill::rules {
namespace {

constexpr std::int64_t kBitsInByte = 8;
/// The mask's length is rounded up to this many bits.
constexpr std::int64_t kMaskBlockBits = 128;

at::Tensor bit_values(const at::Tensor& like) {
  return at::pow(2, at::arange(kBitsInByte, like.options().dtype(at::kInt))).to(at::kByte);
}

}  // namespace

c10::SymInt mask_bytes(const c10::SymInt& elements) {
  return (elements + (kMaskBlockBits - 1)) / kMaskBlockBits * (kMaskBlockBits / kBitsInByte);
}

at::Tensor packed_bits(const at::Tensor& mask) {
  const CheckDepthScope unchecked(CheckDepth::kExempt);
  const c10::SymInt count = mask.sym_numel();
  const c10::SymInt padded = mask_bytes(count) * kBitsInByte;
  return at::constant_pad_nd_symint(mask.flatten().to(at::kByte), {0, padded - count})
      .view_symint({padded / kBitsInByte, kBitsInByte})
      .mul(bit_values(mask))
      .sum(1, /*keepdim=*/false, at::kByte);
}

at::Tensor unpacked_bits(const at::Tensor& bits, const at::Tensor& like) {
  const CheckDepthScope unchecked(CheckDepth::kExempt);
  return bits.unsqueeze(1)
      .bitwise_and(bit_values(bits))
      .ne(0)
      .flatten()
      .narrow_symint(0, 0, like.sym_numel())
      .view_symint(like.sym_sizes());
}

}  // namespace foothill::rules
