#include <ATen/ops/gelu.h>
#include <ATen/ops/gelu_backward.h>
#include <ATen/ops/silu_backward.h>

#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"

namespace foothill::vendor_ops {
namespace {

constexpr double kFastGeluSlope = 1.702;

Shardings shard_elementwise(const Arguments& args) {
  return along_leading_dims(args.tensor("self").dim(), {"self"}, 1);
}

void validate_gelu(Arguments& args) {
  const std::string& approximate = args.text("approximate");
  require(args, approximate == "none" || approximate == "tanh",
          "approximate argument must be either none or tanh, but got '", approximate, "'.");
  check_floats(args, "self");
}

Tensors gelu(const Arguments& args) {
  return {at::gelu(upcast(args.tensor("self")), args.text("approximate"))};
}

void validate_gelu_backward(Arguments& args) {
  validate_gelu(args);
  require_shape(args, "grad_output", args.tensor("self").sizes());
}

Tensors gelu_backward(const Arguments& args) {
  return {at::gelu_backward(args.tensor("grad_output").to(compute_dtype(args.tensor("self"))),
                            upcast(args.tensor("self")), args.text("approximate"))};
}

Tensors fast_gelu(const Arguments& args) {
  const at::Tensor x = upcast(args.tensor("self"));
  return {x.mul(kFastGeluSlope).sigmoid_().mul_(x)};
}

void validate_fast_gelu_backward(Arguments& args) {
  check_floats(args, "self");
  require_shape(args, "grad", args.tensor("self").sizes());
}

/// fast_gelu(x) is silu(kx) / k, so its derivative is that of silu at kx.
Tensors fast_gelu_backward(const Arguments& args) {
  return {at::silu_backward(args.tensor("grad").to(compute_dtype(args.tensor("self"))),
                            upcast(args.tensor("self")).mul(kFastGeluSlope))};
}

void define_gelu() {
  define({
      .schema = "npu_gelu(Tensor self, *, str approximate='none') -> Tensor",
      .doc = "GELU. By default with erf, where `F.gelu` on a card uses tanh.",
      .infer = like_self,
      .validate = validate_gelu,
      .compute = gelu,
      .sharding = shard_elementwise,
      .derivative =
          Derivative{.op = "npu_gelu_backward", .gradients = {"grad_output"}, .inputs = {"self"}},
  });
  define({
      .schema = "npu_gelu_backward(Tensor grad_output, Tensor self, *, str approximate='none') "
                "-> Tensor",
      .doc = "The gradient of `npu_gelu`.",
      .infer = like_self,
      .validate = validate_gelu_backward,
      .compute = gelu_backward,
  });
  for (const std::string name : {"npu_fast_gelu", "fast_gelu"}) {
    define({
        .schema = name + "(Tensor self) -> Tensor",
        .doc = "`x·sigmoid(1.702x)`.",
        .infer = like_self,
        .validate = [](Arguments& args) { check_floats(args, "self"); },
        .compute = fast_gelu,
        .sharding = shard_elementwise,
        .derivative =
            Derivative{.op = "npu_fast_gelu_backward", .gradients = {"grad"}, .inputs = {"self"}},
    });
  }
  define({
      .schema = "npu_fast_gelu_backward(Tensor grad, Tensor self) -> Tensor",
      .doc = "The gradient of `npu_fast_gelu`.",
      .infer = like_self,
      .validate = validate_fast_gelu_backward,
      .compute = fast_gelu_backward,
      .sharding =
          [](const Arguments& args) {
            return along_leading_dims(args.tensor("self").dim(), {"grad", "self"}, 1);
          },
  });
}

const Registration kGelu(define_gelu);

}  // namespace
}  // namespace foothill::vendor_ops
