// Dtypes that an accelerator's kernel takes and the CPU's does not.

#include <ATen/native/Resize.h>
#include <ATen/ops/addmm.h>
#include <ATen/ops/baddbmm.h>
#include <ATen/ops/histc_ops.h>

#include "aten/register.h"
#include "aten/unboxed.h"
#include "rules/check_depth.h"
#include "runtime/base/immortal.h"

namespace foothill::aten {
namespace {

using at::Scalar;
using at::ScalarType;
using at::Tensor;

void check_out_dtype(const Tensor& first, const Tensor& second, ScalarType out) {
  const ScalarType in = first.scalar_type();
  TORCH_CHECK(in == second.scalar_type(), "input dtypes must be the same, but got ", in, " and ",
              second.scalar_type());
  TORCH_CHECK(out == in || (out == at::kFloat && (in == at::kHalf || in == at::kBFloat16)),
              "out_dtype must be the same as input dtype or fp32 for fp16/bf16 inputs");
}

template <Tensor (Tensor::*Product)(const Tensor&) const>
Tensor product(const Tensor& first, const Tensor& second, ScalarType out) {
  check_out_dtype(first, second, out);
  return (first.to(out).*Product)(second.to(out));
}

template <Tensor (*AddProduct)(const Tensor&, const Tensor&, const Tensor&, const Scalar&,
                               const Scalar&)>
Tensor add_product(const Tensor& self, const Tensor& first, const Tensor& second, ScalarType out,
                   const Scalar& beta, const Scalar& alpha) {
  check_out_dtype(first, second, out);
  return AddProduct(self.to(out), first.to(out), second.to(out), beta, alpha);
}

/// The `out=` form of a function.
template <auto Function>
struct Out;

template <typename... Args, Tensor (*Function)(Args...)>
struct Out<Function> {
  static Tensor& call(Args... args, Tensor& out) {
    const Tensor result = Function(args...);
    TORCH_CHECK(out.dtype() == result.dtype(), "Expected out tensor to have dtype ", result.dtype(),
                ", but got ", out.dtype(), " instead");
    at::native::resize_output(out, result.sizes());
    return out.copy_(result);
  }
};

/// Mixture-of-experts routers count their tokens with `histc` of integers.
Tensor histc(const Tensor& self, std::int64_t bins, const Scalar& min, const Scalar& max) {
  static const auto op = c10::Dispatcher::singleton().findSchemaOrThrow("aten::histc", "");
  static auto& on_host = runtime::immortal<unboxed::Kernel<at::_ops::histc::schema>>(op);
  if (!c10::isIntegralType(self.scalar_type(), /*includeBool=*/false)) {
    return on_host(self, bins, min, max);
  }
  return on_host(self.to(at::kDouble), bins, min, max).to(self.scalar_type());
}

template <auto Function>
void register_both(torch::Library& library, const char* name, const char* out_name) {
  library.impl(name, TORCH_FN(rules::Exempt<Function>::call));
  library.impl(out_name, TORCH_FN(rules::Exempt<Out<Function>::call>::call));
}

}  // namespace

void register_wider_dtypes(torch::Library& library) {
  register_both<&product<&Tensor::mm>>(library, "mm.dtype", "mm.dtype_out");
  register_both<&product<&Tensor::bmm>>(library, "bmm.dtype", "bmm.dtype_out");
  register_both<&add_product<&at::addmm>>(library, "addmm.dtype", "addmm.dtype_out");
  register_both<&add_product<&at::baddbmm>>(library, "baddbmm.dtype", "baddbmm.dtype_out");
  register_both<&histc>(library, "histc", "histc.out");
}

}  // namespace foothill::aten
