#pragma once

#include "runtime/findings/limits.h"
#include "vendor_ops/arguments.h"

namespace foothill::vendor_ops {

/// For arguments that make no sense.
template <typename... Parts>
void require(const Arguments& args, bool condition, const Parts&... parts) {
  TORCH_CHECK(condition, args.op(), ": ", parts...);
}

/// For what the card refuses, and Foothill computes if the limits allow it.
template <typename... Parts>
void limit(const Arguments& args, bool condition, const Parts&... parts) {
  if (!condition && runtime::limits::enforced()) {
    runtime::limits::refuse(args.op(), c10::str(args.op(), ": ", parts...));
  }
}

/// For what the card does and Foothill does not.
void lack(const Arguments& args, bool asked, std::string_view what);

// Each of these passes a tensor that is None.
void require_rank(const Arguments& args, std::string_view name, std::int64_t rank);
void require_shape(const Arguments& args, std::string_view name, c10::IntArrayRef shape);
void require_dtype(const Arguments& args, std::string_view name,
                   std::initializer_list<at::ScalarType> dtypes);
void limit_dtype(const Arguments& args, std::string_view name,
                 std::initializer_list<at::ScalarType> dtypes);

/// The dtypes of nearly every kernel: float16, bfloat16 and float32. float64 is a limit.
void admit_floats(const Arguments& args, std::string_view name);
void admit_floats(const Arguments& args, std::string_view name, const at::Tensor& tensor);

/// The type that kernels compute in, and keep their statistics in.
inline at::ScalarType wide_type(const at::Tensor& tensor) {
  return tensor.scalar_type() == at::kDouble ? at::kDouble : at::kFloat;
}

/// May be `tensor` itself, so it is not to be written.
inline at::Tensor widened(const at::Tensor& tensor) {
  return tensor.to(wide_type(tensor));
}

}  // namespace foothill::vendor_ops
