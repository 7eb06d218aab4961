// Source: Ascend/op-plugin, op_plugin/ops/opapi/DropoutGenMaskKernelNpuOpApi.cpp.

#include "vendor_ops/attention/dropout.h"

#include <c10/util/accumulate.h>

#include "rules/dropout_mask.h"
#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"

namespace foothill::vendor_ops {
namespace {

std::int64_t mask_bytes(const Arguments& args) {
  return rules::mask_bytes(c10::multiply_integers(args.integers("size"))).expect_int();
}

Tensors draw_mask(const Arguments& args) {
  const at::Tensor mask = args.tensor("self").new_zeros({mask_bytes(args)}, at::kByte);
  DropoutBits bits(args.integer("seed"), args.integer("offset"), 1 - args.number("p"), 0);
  for (std::uint8_t& byte : std::span(mask.mutable_data_ptr<std::uint8_t>(), mask.numel())) {
    for (unsigned place = 0; place < 8; ++place) {
      byte |= static_cast<unsigned>(bits.next()) << place;
    }
  }
  return {mask};
}

void define_dropout_mask() {
  define({
      .schema =
          "_npu_dropout_gen_mask.Tensor(Tensor self, int[] size, float p, int seed, int offset, "
          "*, bool? parallel=True, bool? sync=None) -> Tensor",
      .doc =
          "A bit for each element that dropout keeps, as fused attention draws them. They are not "
          "the card's random numbers.",
      .infer = [](const Arguments& args) -> Shapes {
        return {Shape({mask_bytes(args)}, at::kByte)};
      },
      .validate =
          [](Arguments& args) {
            require(args, args.number("p") >= 0 && args.number("p") <= 1,
                    "dropout probability has to be between 0 and 1, but got ", args.number("p"));
          },
      .compute = draw_mask,
      .accesses = rules::Op().touches("self", rules::Extent::kNone),
  });
}

const Registration kDropoutMask(define_dropout_mask);

}  // namespace
}  // namespace foothill::vendor_ops
