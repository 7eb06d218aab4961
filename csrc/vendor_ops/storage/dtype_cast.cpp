// Source: Ascend/op-plugin, op_plugin/ops/opapi/DtypeCastKernelNpuOpApi.cpp.

#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"
#include "vendor_ops/quant/quantization.h"

namespace foothill::vendor_ops {
namespace {

Stack cast_to(const Arguments& args, at::ScalarType dtype) {
  return {args.tensor("self").to(dtype, /*non_blocking=*/false, /*copy=*/true)};
}

/// Whether the argument names a dtype that PyTorch cannot convert.
bool is_canns_own(const Arguments& args, std::string_view name) {
  return small_float(args, name) != nullptr || names_dtype(args, name, CannDtype::kInt4);
}

Stack cast(const Arguments& args) {
  not_implemented_if(args, names_dtype(args, "input_dtype", CannDtype::kInt4), "a cast from int4");
  return is_canns_own(args, "dtype") || is_canns_own(args, "input_dtype")
             ? call_op("_npu_cast_bytes", args)
             : cast_to(args, dtype_argument(args, "dtype", at::kFloat));
}

Shapes infer_cast_bytes(const Arguments& args) {
  const auto has_four_bits = [&](std::string_view name) {
    return is_canns_own(args, name) && small_float(args, name) != &kHiFloat8;
  };
  Shape shape(args.tensor("self").sym_sizes(), dtype_argument(args, "dtype", at::kFloat));
  if (has_four_bits("input_dtype") || has_four_bits("dtype")) {
    require(args, !shape.sizes.empty(), "a tensor with elements of 4 bits needs a dimension");
    c10::SymInt& last = shape.sizes.back();
    last *= has_four_bits("input_dtype") ? 2 : 1;
    require(args, !has_four_bits("dtype") || last % 2 == 0,
            "The last dim input shape must be divisible by 2");
    last /= has_four_bits("dtype") ? 2 : 1;
  }
  return {shape};
}

Tensors cast_bytes(const Arguments& args) {
  const SmallFloat* from = small_float(args, "input_dtype");
  const at::Tensor values =
      from != nullptr ? from->decode(args.tensor("self")) : args.tensor("self");
  if (const SmallFloat* to = small_float(args, "dtype")) {
    return {to->encode(values, to == &kHiFloat8 ? "round" : "rint")};
  }
  return {is_canns_own(args, "dtype") ? pack_nibbles(values.to(at::kLong).remainder(16)) : values};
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
      .doc = "A copy of `self` in `dtype`. On the 950, either dtype may be one of CANN's own.",
      .composite = cast,
  });
  define({
      .schema = "_npu_cast_bytes(Tensor self, int dtype, int? input_dtype) -> Tensor",
      .doc = "`npu_dtype_cast` to or from one of CANN's own dtypes.",
      .chips = only_950(),
      .infer = infer_cast_bytes,
      .validate =
          [](Arguments& args) {
            require(args,
                    !is_canns_own(args, "input_dtype") || args.tensor("self").element_size() == 1,
                    "self should hold the bytes of input_dtype");
          },
      .compute = cast_bytes,
      .is_private = true,
  });
}

const Registration kDtypeCast(define_dtype_cast);

}  // namespace
}  // namespace foothill::vendor_ops
