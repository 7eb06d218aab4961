#pragma once

#include "vendor_ops/framework/definition.h"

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

/// The dtype that such an argument names, or `otherwise` for None. CANN's own are held in uint8.
at::ScalarType dtype_argument(const Arguments& args, std::string_view name,
                              at::ScalarType otherwise);

/// A type that values are quantized to.
struct QuantTarget {
  /// From an argument that names a dtype. None is int8.
  static QuantTarget named(const Arguments& args, std::string_view name);

  /// Refuses a type that the chip, or Foothill, cannot produce.
  void validate(const Arguments& args) const;
  /// The result for values of these sizes. Eight of int4 share an int32, along the last axis.
  Shape shape(const Arguments& args, c10::SymIntArrayRef sizes) const;
  /// Rounds half to even, and saturates. It overwrites `values`.
  at::Tensor round(const at::Tensor& values) const;
  /// Scales each row so that its largest magnitude becomes `highest`, and rounds. Returns that and
  /// the scales that undo it. A row of zeros has the scale 0.
  Tensors round_rows(const at::Tensor& values) const;

  at::ScalarType dtype = at::kChar;
  double lowest = -128;
  double highest = 127;
  bool is_int4 = false;
  /// False for HiFloat8 and the 4-bit floats.
  bool is_implemented = true;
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
