// Source: Ascend/op-plugin, op_plugin/config/op_plugin_functions.yaml.

#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"
#include "vendor_ops/quant/quantization.h"

namespace foothill::vendor_ops {
namespace {

Stack cast_to(const Arguments& args, at::ScalarType dtype) {
  return {args.tensor("self").to(dtype, /*non_blocking=*/false, /*copy=*/true)};
}

void define_dtype_cast() {
  define({
      .schema = "_npu_dtype_cast(Tensor self, ScalarType dtype) -> Tensor",
      .doc = "A copy of `self` in `dtype`.",
      .composite =
          [](const Arguments& args) { return cast_to(args, args["dtype"].toScalarType()); },
  });
  define({
      .schema = "npu_dtype_cast(Tensor self, int dtype, int? input_dtype=None) -> Tensor",
      .doc = "A copy of `self` in `dtype`, which is one of PyTorch's.",
      .composite =
          [](const Arguments& args) {
            not_implemented_with(args, {"input_dtype"});
            const at::ScalarType dtype = dtype_argument(args, "dtype", at::kFloat);
            not_implemented_if(args, static_cast<std::int64_t>(dtype) != args.integer("dtype"),
                               "a cast to one of CANN's own dtypes");
            return cast_to(args, dtype);
          },
  });
}

const Registration kDtypeCast(define_dtype_cast);

}  // namespace
}  // namespace foothill::vendor_ops
