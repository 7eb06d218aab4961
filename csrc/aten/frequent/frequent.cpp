// The ops that a training step calls most. Boxing a tensor takes a reference to it, and so may take
// the GIL; on small tensors that costs as much as the op. Each new signature here costs build time.

#include <ATen/core/Tensor.h>
#include <ATen/ops/_log_softmax_backward_data_ops.h>
#include <ATen/ops/_log_softmax_ops.h>
#include <ATen/ops/_softmax_backward_data_ops.h>
#include <ATen/ops/_softmax_ops.h>
#include <ATen/ops/add_ops.h>
#include <ATen/ops/addcdiv_ops.h>
#include <ATen/ops/addcmul_ops.h>
#include <ATen/ops/addmm_ops.h>
#include <ATen/ops/bmm_ops.h>
#include <ATen/ops/cat_ops.h>
#include <ATen/ops/cos_ops.h>
#include <ATen/ops/div_ops.h>
#include <ATen/ops/fill_ops.h>
#include <ATen/ops/gelu_backward_ops.h>
#include <ATen/ops/gelu_ops.h>
#include <ATen/ops/lerp_ops.h>
#include <ATen/ops/mean_ops.h>
#include <ATen/ops/mm_ops.h>
#include <ATen/ops/mul_ops.h>
#include <ATen/ops/native_layer_norm_ops.h>
#include <ATen/ops/neg_ops.h>
#include <ATen/ops/pow_ops.h>
#include <ATen/ops/relu_ops.h>
#include <ATen/ops/rsqrt_ops.h>
#include <ATen/ops/silu_backward_ops.h>
#include <ATen/ops/silu_ops.h>
#include <ATen/ops/sin_ops.h>
#include <ATen/ops/sqrt_ops.h>
#include <ATen/ops/sub_ops.h>
#include <ATen/ops/sum_ops.h>
#include <ATen/ops/threshold_backward_ops.h>
#include <ATen/ops/where_ops.h>
#include <ATen/ops/zero_ops.h>

#include "aten/register.h"
#include "aten/unboxed.h"

namespace foothill::aten {
namespace {

template <typename... Ops>
void register_unboxed(torch::Library& library) {
  const auto add = [&](const char* name, const char* overload, auto make_kernel) {
    const c10::OperatorHandle op = c10::Dispatcher::singleton().findSchemaOrThrow(name, overload);
    library.impl(c10::toString(op.operator_name()).c_str(), make_kernel(op));
  };
  (add(Ops::name, Ops::overload_name, &unboxed_kernel<typename Ops::schema>), ...);
}

}  // namespace

void register_frequent_ops(torch::Library& library) {
  namespace op = at::_ops;
  register_unboxed<op::add_Tensor, op::add__Tensor, op::sub_Tensor, op::sub__Tensor, op::mul_Tensor,
                   op::mul__Tensor, op::div_Tensor, op::div__Tensor, op::addcdiv_, op::addcmul_,
                   op::lerp__Scalar, op::pow_Tensor_Scalar, op::where_self, op::fill__Scalar,
                   op::zero_>(library);
  register_unboxed<op::neg, op::sqrt, op::rsqrt, op::sin, op::cos, op::relu, op::threshold_backward,
                   op::silu, op::silu_backward, op::gelu, op::gelu_backward>(library);
  register_unboxed<op::mm_out, op::bmm_out, op::addmm_out>(library);  // Inductor's forms.
  register_unboxed<op::mm, op::bmm, op::addmm, op::cat, op::sum_dim_IntList, op::mean_dim,
                   op::_softmax, op::_softmax_backward_data, op::_log_softmax,
                   op::_log_softmax_backward_data, op::native_layer_norm>(library);
}

}  // namespace foothill::aten
