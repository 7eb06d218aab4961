// Source: Ascend/op-plugin, op_plugin/ops/opapi/ScaledMaskedSoftmaxKernelNpuOpApi.cpp, and
// test/test_base_ops/test_scaled_masked_softmax.py for the value of a masked score.

#include <ATen/ExpandUtils.h>

#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"
#include "vendor_ops/framework/manual.h"

namespace foothill::vendor_ops {
namespace {

constexpr double kMaskedScore = -10000;

/// Source: hicann/ops-nn, vfusion/scaled_masked_softmax_v2 and its _grad_v2, the aclnn files. Only
/// the 950 gets there. The kernel of the other chips is not public.
void limit_masked_scores(const Arguments& args, c10::IntArrayRef shape, c10::IntArrayRef mask) {
  if (shape.size() != 4) {
    return;
  }
  if (runs_on(only_950())) {
    limit(args, mask.size() != 4 || mask.slice(2) == shape.slice(2),
          "x and mask should be same in dim3 and dim4, but their shapes are ", shape, " and ", mask,
          ". Expand the mask.");
    limit(args, shape[3] <= 8192, "Expected x and mask dim4 in range of (0, 8192], but got ",
          shape[3], ".");
  } else {
    // Wider than the manual, since MindSpeed passes multiples of 16 and more than 4096 rows.
    manual_says(args, shape[2] % 16 == 0 && shape[3] % 16 == 0 && shape[3] <= 4096,
                "the last two dimensions are multiples of 32, up to 4096");
  }
}

void validate_masked_scores(const Arguments& args, std::string_view scores) {
  not_implemented_if(args, args.flag("fixed_triu_mask"), "fixed_triu_mask");
  check_floats(args, scores);
  require_dtype(args, "mask", {at::kBool});
  const c10::IntArrayRef mask = args.tensor("mask").sizes();
  const c10::IntArrayRef shape = args.tensor(scores).sizes();
  require(args, at::is_expandable_to(mask, shape), "mask should broadcast to ", scores,
          ", but their shapes are ", mask, " and ", shape);
  limit_masked_scores(args, shape, mask);
}

Tensors masked_softmax(const Arguments& args) {
  return {upcast(args.tensor("x"))
              .mul(args.number("scale"))
              .masked_fill_(args.tensor("mask"), kMaskedScore)
              .softmax(-1)};
}

Tensors masked_softmax_backward(const Arguments& args) {
  const at::Tensor y = upcast(args.tensor("y"));
  const at::Tensor weighted = y.mul(args.tensor("y_grad"));
  return {weighted.sub(y.mul(weighted.sum(-1, /*keepdim=*/true)))
              .mul_(args.number("scale"))
              .masked_fill_(args.tensor("mask"), 0)};
}

void define_masked_softmax() {
  define({
      .schema = "npu_scaled_masked_softmax(Tensor x, Tensor mask, Scalar scale=1, "
                "bool fixed_triu_mask=False) -> Tensor",
      .doc = "The softmax of `x·scale` along the last axis, with -10000 where `mask` is true.",
      .infer = [](const Arguments& args) { return Shapes{Shape(args.tensor("x"))}; },
      .validate = [](Arguments& args) { validate_masked_scores(args, "x"); },
      .compute = masked_softmax,
      .derivative =
          Derivative{
              .op = "npu_scaled_masked_softmax_backward",
              .gradients = {"y_grad"},
              .inputs = {"x"},
              .save = [](const Arguments&, const Stack& results) -> std::vector<Named> {
                return {{"y", results[0]}};
              },
          },
  });
  define({
      .schema = "npu_scaled_masked_softmax_backward(Tensor y_grad, Tensor y, Tensor mask, "
                "Scalar scale, bool fixed_triu_mask) -> Tensor",
      .doc = "The gradient of `npu_scaled_masked_softmax`.",
      .infer = [](const Arguments& args) { return Shapes{Shape(args.tensor("y_grad"))}; },
      .validate =
          [](Arguments& args) {
            validate_masked_scores(args, "y");
            require_shape(args, "y_grad", args.tensor("y").sizes());
          },
      .compute = masked_softmax_backward,
  });
}

const Registration kMaskedSoftmax(define_masked_softmax);

}  // namespace
}  // namespace foothill::vendor_ops
