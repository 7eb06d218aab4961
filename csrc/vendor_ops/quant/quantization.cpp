#include "vendor_ops/quant/quantization.h"

#include <ATen/ops/stack.h>

#include <algorithm>
#include <array>
#include <limits>

#include "vendor_ops/framework/checks.h"

namespace foothill::vendor_ops {
namespace {

constexpr std::int64_t kInt4InInt32 = 8;

struct CannNumber {
  std::int64_t number;
  at::ScalarType dtype;
};
constexpr auto kCannNumbers = std::to_array<CannNumber>({
    {256, at::kFloat},
    {257, at::kHalf},
    {258, at::kChar},
    {259, at::kInt},
    {260, at::kByte},
    {262, at::kShort},
    {265, at::kLong},
    {283, at::kBFloat16},
    {285, at::kByte},
    {290, at::kByte},
    {291, at::kFloat8_e5m2},
    {292, at::kFloat8_e4m3fn},
    {293, at::kByte},
    {296, at::kByte},
    {297, at::kByte},
});

}  // namespace

bool names_dtype(const Arguments& args, std::string_view name, CannDtype dtype) {
  return args.integer(name) == static_cast<std::int64_t>(dtype);
}

const SmallFloat* small_float(const Arguments& args, std::string_view name) {
  if (names_dtype(args, name, CannDtype::kHiFloat8)) {
    return &kHiFloat8;
  }
  if (names_dtype(args, name, CannDtype::kFloat4E1M2)) {
    return &kFloat4E1M2;
  }
  return names_dtype(args, name, CannDtype::kFloat4E2M1) ? &kFloat4E2M1 : nullptr;
}

at::ScalarType dtype_argument(const Arguments& args, std::string_view name,
                              at::ScalarType otherwise) {
  const std::int64_t number = args.integer(name, static_cast<std::int64_t>(otherwise));
  if (0 <= number && number < static_cast<std::int64_t>(at::ScalarType::Undefined)) {
    return static_cast<at::ScalarType>(number);
  }
  const auto* found = std::ranges::find(kCannNumbers, number, &CannNumber::number);
  require(args, found != kCannNumbers.end(), name, " should name a dtype that the op has, but got ",
          number);
  return found->dtype;
}

QuantTarget QuantTarget::named(const Arguments& args, std::string_view name) {
  const at::ScalarType dtype = dtype_argument(args, name, at::kChar);
  if (dtype == at::kQUInt4x2 || names_dtype(args, name, CannDtype::kInt4)) {
    return kInt4Target;
  }
  if (const SmallFloat* type = small_float(args, name)) {
    const std::string_view usual = type == &kHiFloat8 ? "round" : "rint";
    return {
        .dtype = dtype,
        .lowest = -type->highest,
        .highest = type->highest,
        .small = type,
        .round_mode = args.find("round_mode") != nullptr ? args.text("round_mode", usual) : usual};
  }
  if (dtype == at::kByte || dtype == at::kQUInt8) {
    return {.dtype = at::kByte, .lowest = 0, .highest = 255};
  }
  if (dtype == at::kInt || dtype == at::kQInt32) {
    return {.dtype = at::kInt,
            .lowest = std::numeric_limits<std::int32_t>::min(),
            .highest = std::numeric_limits<std::int32_t>::max()};
  }
  if (dtype == at::kFloat8_e4m3fn || dtype == at::kFloat8_e5m2) {
    const double highest = dtype == at::kFloat8_e4m3fn ? 448 : 57344;
    return {.dtype = dtype, .lowest = -highest, .highest = highest};
  }
  require(args, dtype == at::kChar || dtype == at::kQInt8, name,
          " should be a dtype to quantize to, but got ", dtype);
  return kInt8Target;
}

void QuantTarget::validate(const Arguments& args) const {
  limit(args, (small == nullptr && !c10::isFloatingType(dtype)) || runs_on(only_950()),
        "only the Ascend 950 quantizes to floats of 8 or 4 bits");
  not_implemented_if(args, is_float4(), "floats of 4 bits");
  validate_rounding(args);
}

void QuantTarget::validate_rounding(const Arguments& args) const {
  if (args.find("round_mode") == nullptr) {
    return;
  }
  if (small == nullptr) {
    require_one_of(args, "round_mode", {"rint"});
  }
  not_implemented_if(args, round_mode == "hybrid", "round_mode='hybrid'");
  require_one_of(args, "round_mode", {"rint", "round", "floor"});
}

Shape QuantTarget::shape(const Arguments& args, c10::SymIntArrayRef sizes) const {
  Shape result(sizes, dtype);
  if (is_int4) {
    require(args, !sizes.empty() && sizes.back() % kInt4InInt32 == 0,
            "Input shape last dim must be divided by 8 when int4 quantization, but the shape is ",
            sizes);
    result.sizes.back() = sizes.back() / kInt4InInt32;
  } else if (is_float4()) {
    require(args, !sizes.empty() && sizes.back() % 2 == 0,
            "The last dim input shape must be divisible by 2, but the shape is ", sizes);
    result.sizes.back() = sizes.back() / 2;
  }
  return result;
}

at::Tensor QuantTarget::round(const at::Tensor& values) const {
  if (small != nullptr) {
    return small->encode(values.clamp_(lowest, highest), round_mode);
  }
  if (c10::isFloatingType(dtype)) {
    return values.clamp_(lowest, highest).to(dtype);
  }
  // float32 cannot hold the largest int32.
  const at::Tensor exact = dtype == at::kInt && !is_int4 ? values.to(at::kDouble) : values;
  exact.nan_to_num_().round_().clamp_(lowest, highest);
  return is_int4 ? pack_int4(exact) : exact.to(dtype);
}

at::Tensor QuantTarget::widen(const at::Tensor& quantized) const {
  if (small != nullptr) {
    return small->decode(quantized);
  }
  return (is_int4 ? unpack_int4(quantized) : quantized).to(at::kFloat);
}

Tensors QuantTarget::round_rows(const at::Tensor& values, c10::IntArrayRef axes) const {
  const at::Tensor scales = values.abs().amax(axes, /*keepdim=*/true).div_(highest);
  return {round(values.div(scales.masked_fill(scales.eq(0), 1))), scales.squeeze(axes)};
}

at::Tensor pack_int4(const at::Tensor& values) {
  const at::Tensor bytes = pack_nibbles(values.to(at::kShort).remainder(16));
  return bytes.clone(at::MemoryFormat::Contiguous).view(at::kInt);
}

at::Tensor unpack_int4(const at::Tensor& packed) {
  const at::Tensor bytes = packed.clone(at::MemoryFormat::Contiguous).view(at::kChar);
  const at::Tensor low = bytes.bitwise_and(15).bitwise_xor_(8).sub_(8);
  return at::stack({low, bytes.bitwise_right_shift(4)}, -1).flatten(-2);
}

Shape row_scales_shape(const at::Tensor& tensor) {
  return {tensor.sym_sizes().slice(0, tensor.dim() - 1), at::kFloat};
}

}  // namespace foothill::vendor_ops
