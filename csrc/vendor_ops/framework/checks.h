#pragma once

#include "chip/family.h"
#include "runtime/findings/limits.h"
#include "vendor_ops/framework/arguments.h"

namespace foothill::vendor_ops {

/// Throws unless `condition` holds. For arguments that make no sense on any device.
template <typename... Parts>
void require(const Arguments& args, bool condition, const Parts&... parts) {
  TORCH_CHECK(condition, args.op(), ": ", parts...,
              runtime::closing_line(runtime::kInvalidParameter));
}

/// Refuses the call, as `--limits` says, unless `condition` holds. For what a card refuses and
/// Foothill can compute.
template <typename... Parts>
void limit(const Arguments& args, bool condition, const Parts&... parts) {
  if (!condition && runtime::limits::enforced()) {
    runtime::limits::refuse(args.op(), c10::str(args.op(), ": ", parts...),
                            runtime::kAclCallFailed);
  }
}

/// Throws NotImplementedError if `asked`. For what a card does and Foothill does not.
void not_implemented_if(const Arguments& args, bool asked, std::string_view what);

/// Throws NotImplementedError if one of these arguments is given. The op need not have them all.
void not_implemented_with(const Arguments& args, std::initializer_list<std::string_view> names);

/// Whether the current chip is of one of these families.
bool runs_on(const std::vector<const chip::Family*>& families);

/// Whether limits are on, and the chip runs the 910B's host code. The 950 and 310P have their own.
bool has_910b_limits();

bool is_power_of_two_up_to(std::int64_t value, std::int64_t most);

void require_one_of(const Arguments& args, std::string_view name,
                    std::initializer_list<std::int64_t> values);
void require_one_of(const Arguments& args, std::string_view name,
                    std::initializer_list<std::string_view> values);

// These accept an optional tensor that is None.
void require_rank(const Arguments& args, std::string_view name, std::int64_t rank);
void require_shape(const Arguments& args, std::string_view name, c10::IntArrayRef shape);
/// For a tensor whose shape does not matter: its number of elements is one of `counts`.
void require_numel(const Arguments& args, std::string_view name,
                   std::initializer_list<std::int64_t> counts);
void require_dtype(const Arguments& args, std::string_view name,
                   std::initializer_list<at::ScalarType> dtypes);
void limit_dtype(const Arguments& args, std::string_view name,
                 std::initializer_list<at::ScalarType> dtypes);

/// Accepts float16, bfloat16 and float32, as nearly every kernel does. float64 is refused by
/// `limit`, and any other dtype by `require`.
void check_floats(const Arguments& args, std::string_view name);
void check_floats(const Arguments& args, std::string_view name, const at::Tensor& tensor);

/// Accepts float16 and bfloat16. float32 and float64 are refused by `limit`.
void check_halves(const Arguments& args, std::string_view name);
/// For indices that the kernel takes only in `dtype`. The other of int32 and int64 is refused by
/// `limit`.
void check_indices(const Arguments& args, std::string_view name, at::ScalarType dtype);

/// The type that kernels compute in, and keep their statistics in.
inline at::ScalarType compute_dtype(const at::Tensor& tensor) {
  return tensor.scalar_type() == at::kDouble ? at::kDouble : at::kFloat;
}

/// `tensor` in that type. Do not write to the result, which may be `tensor` itself.
inline at::Tensor upcast(const at::Tensor& tensor) {
  return tensor.to(compute_dtype(tensor));
}

}  // namespace foothill::vendor_ops
