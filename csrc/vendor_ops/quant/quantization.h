#pragma once

#include "vendor_ops/framework/definition.h"
#include "vendor_ops/quant/small_floats.h"

/// What the ops that make or take quantized tensors share.
namespace foothill::vendor_ops {

/// An `int` argument that names a dtype holds PyTorch's number for it, or CANN's plus 256, which is
/// what `torch_npu.int4` and its siblings are. These are the ones that PyTorch has no dtype for.
/// Source: Ascend/pytorch, torch_npu/csrc/custom_dtype/Init.h.
enum class CannDtype : std::int16_t {
  kInt4 = 285,
  kHiFloat8 = 290,
  kFloat8E8M0 = 293,
  kFloat4E2M1 = 296,
  kFloat4E1M2 = 297,
};

/// Whether the argument names that dtype.
bool names_dtype(const Arguments& args, std::string_view name, CannDtype dtype);

/// The type that the argument names, if it is HiFloat8 or a float of 4 bits, and else null.
const SmallFloat* small_float(const Arguments& args, std::string_view name);

/// The dtype that such an argument names, or `otherwise` for None. CANN's own are held in uint8.
at::ScalarType dtype_argument(const Arguments& args, std::string_view name,
                              at::ScalarType otherwise);

/// A type that values are quantized to.
struct QuantTarget {
  /// From an argument that names a dtype. None is int8. It also reads the op's `round_mode`.
  static QuantTarget named(const Arguments& args, std::string_view name);

  /// Refuses a type that the chip cannot produce, and floats of 4 bits, which need an MX format.
  void validate(const Arguments& args) const;
  void validate_rounding(const Arguments& args) const;
  bool is_float4() const { return small != nullptr && small->bits == 4; }
  /// The result for values of these sizes. Along the last axis, eight of int4 share an int32, and
  /// two floats of 4 bits a byte.
  Shape shape(const Arguments& args, c10::SymIntArrayRef sizes) const;
  /// Rounds and saturates. It overwrites `values`.
  at::Tensor round(const at::Tensor& values) const;
  /// The reverse, in float32.
  at::Tensor widen(const at::Tensor& quantized) const;
  /// Scales each row so that its largest magnitude becomes `highest`, and rounds. Returns that and
  /// the scales that undo it. A row of zeros has the scale 0. A row runs along `axes`.
  Tensors round_rows(const at::Tensor& values, c10::IntArrayRef axes = {-1}) const;

  at::ScalarType dtype = at::kChar;
  double lowest = -128;
  double highest = 127;
  bool is_int4 = false;
  const SmallFloat* small = nullptr;
  /// For a `small` type. The others round half to even.
  std::string_view round_mode = "rint";
};
inline constexpr QuantTarget kInt8Target;
inline constexpr QuantTarget kInt4Target{
    .dtype = at::kInt, .lowest = -8, .highest = 7, .is_int4 = true};

/// Integers from -8 to 7, eight to an int32 along the last axis, with the first in the lowest bits.
at::Tensor pack_int4(const at::Tensor& values);
/// The reverse, as int8.
at::Tensor unpack_int4(const at::Tensor& packed);

/// The shape of one float32 scale for each row of `tensor`.
Shape row_scales_shape(const at::Tensor& tensor);

}  // namespace foothill::vendor_ops
