// One bit for each sign, the first in a byte's lowest bit: 0 for a negative number, and else 1.

#include <ATen/ceil_div.h>
#include <ATen/ops/arange.h>

#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"

namespace foothill::vendor_ops {
namespace {

constexpr std::int64_t kBits = 8;

at::Tensor bit_positions() {
  return at::arange(kBits, at::TensorOptions(at::kByte));
}

Shapes in_rows(const Arguments& args, const c10::SymInt& elements, at::ScalarType dtype) {
  const std::int64_t rows = args.integer("size");
  require(args, rows > 0,
          "The argument 'size' is not valid because it is less than or equal to zero");
  require(args, elements % rows == 0, "the result's ", elements,
          " elements must be divisible by size, which is ", rows);
  return {Shape({rows, elements / rows}, dtype)};
}

Shapes infer_pack(const Arguments& args) {
  require_rank(args, "self", 1);
  return in_rows(args, (args.tensor("self").sym_numel() + (kBits - 1)) / kBits, at::kByte);
}

Tensors pack_signs(const Arguments& args) {
  const at::Tensor x = args.tensor("self");
  const at::Tensor bits = x.new_zeros({at::ceil_div(x.numel(), kBits), kBits}, at::kByte);
  bits.view(-1).narrow(0, 0, x.numel()).copy_(x.lt(0).logical_not_());
  return {bits.bitwise_left_shift_(bit_positions()).sum(1, /*keepdim=*/false, at::kByte)};
}

Shapes infer_unpack(const Arguments& args) {
  require_rank(args, "input", 1);
  const at::ScalarType dtype = args["dtype"].toScalarType();
  require(args, dtype == at::kFloat || dtype == at::kHalf,
          "The argument 'dtype' must be torch.float32 or torch.float16");
  return in_rows(args, args.tensor("input").sym_numel() * kBits, dtype);
}

Tensors unpack_signs(const Arguments& args) {
  const at::Tensor shifted = args.tensor("input").unsqueeze(1).bitwise_right_shift(bit_positions());
  return {shifted.bitwise_and_(1).to(at::kChar).mul_(2).sub_(1)};
}

void define_sign_bits() {
  define({
      .schema = "npu_sign_bits_pack(Tensor self, int size) -> Tensor",
      .doc = "Eight signs to a byte, the first in the lowest bit, in `size` rows.",
      .infer = infer_pack,
      .validate = [](Arguments& args) { limit_dtype(args, "self", {at::kHalf, at::kFloat}); },
      .compute = pack_signs,
  });
  define({
      .schema = "npu_sign_bits_unpack(Tensor input, int size, ScalarType dtype) -> Tensor",
      .doc = "1 or -1 for each bit that `npu_sign_bits_pack` made, in `size` rows.",
      .infer = infer_unpack,
      .validate = [](Arguments& args) { require_dtype(args, "input", {at::kByte}); },
      .compute = unpack_signs,
  });
}

const Registration kSignBits(define_sign_bits);

}  // namespace
}  // namespace foothill::vendor_ops
