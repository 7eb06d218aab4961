// Sparse COO tensors. Their indices and values are dense tensors on the device, so an op that only
// calls other ops on those is checked through them.
// Sources: Ascend/pytorch, torchnpugen/gen_backend_stubs.py and
// torch_npu/csrc/aten/VariableFallbackKernel.cpp; Ascend/op-plugin, op_plugin/ops/opapi/sparse.

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/native/Resize.h>

#include "aten/register.h"
#include "execute/operator.h"
#include "rules/check_depth.h"
#include "rules/native_ops.h"
#include "rules/table.h"
#include "runtime/findings/error_codes.h"

namespace foothill::aten {
namespace {

using torch::jit::Stack;

/// PyTorch has one sparse kernel for the CPU and CUDA for each of these, and torch_npu takes it
/// too.
constexpr std::string_view kOnAnyDevice = R"(
_coalesced_ _dimI _dimV _indices _nnz _sparse_broadcast_to _sparse_coo_tensor_with_dims
_sparse_coo_tensor_with_dims_and_tensors _sparse_mask_projection _to_dense _to_sparse
_to_sparse.sparse_dim _to_sparse_bsc _to_sparse_bsr _to_sparse_csc _to_sparse_csr _values abs
abs.out abs_ add.Tensor add_.Tensor any asin asin.out asin_ asinh asinh.out asinh_ atan atan.out
atan_ atanh atanh.out atanh_ cat ceil ceil.out ceil_ clone conj_physical.out copy_
copy_sparse_to_sparse_ deg2rad deg2rad.out deg2rad_ dense_dim div.Tensor div.Tensor_mode div.out
div.out_mode div_.Tensor div_.Tensor_mode empty.memory_format empty_like erf erf.out erf_ erfinv
erfinv.out erfinv_ expm1 expm1.out expm1_ floor floor.out floor_ floor_divide floor_divide.out
floor_divide_.Tensor frac frac.out frac_ indices is_coalesced isinf isnan isneginf isneginf.out
isposinf isposinf.out log1p log1p.out log1p_ mm mm.out mul.Tensor mul_.Tensor mv nan_to_num
nan_to_num.out nan_to_num_ narrow_copy native_norm native_norm.ScalarOpt_dim_dtype neg neg.out neg_
norm.ScalarOpt_dim norm.ScalarOpt_dim_dtype permute pow.Tensor_Scalar pow.Tensor_Scalar_out rad2deg
rad2deg.out rad2deg_ relu relu_ resize_as_sparse_ round round.out round_ sgn sgn.out sgn_ sign
sign.out sign_ signbit signbit.out sin sin.out sin_ sinh sinh.out sinh_ sparse_dim sparse_mask
sparse_resize_ sparse_resize_and_clear_ sqrt sqrt.out sqrt_ sub.Tensor sub.out sub_.Tensor sum
sum.dim_IntList tan tan.out tan_ tanh tanh.out tanh_ threshold_backward
threshold_backward.grad_input trunc trunc.out trunc_ unsqueeze values view_as_complex view_as_real
zero_ zeros.out
)";

void run_pytorchs(const c10::OperatorHandle& op, Stack* stack) {
  const rules::CheckDepthScope unchecked(rules::CheckDepth::kExempt);
  op.callBoxedForDispatchKey(c10::DispatchKey::SparseCPU, *stack);
}

/// For the vendor's own kernels. The host waits, which a card's sparse kernels mostly make it do.
void run_on_host(const c10::OperatorHandle& op, Stack* stack) {
  const rules::CheckDepthScope unchecked(rules::CheckDepth::kExempt);
  const std::size_t count = op.schema().arguments().size();
  const c10::Device device = torch::jit::peek(*stack, 0, count).toTensor().device();
  const at::Tensor out =
      op.schema().arguments().back().is_out() ? stack->back().toTensor() : at::Tensor();
  for (std::size_t index = 0; index < count; ++index) {
    c10::IValue& value = torch::jit::peek(*stack, index, count);
    value = execute::map_tensors(value, [&](const at::Tensor& tensor) {
      TORCH_CHECK(tensor.device() == device || tensor.dim() == 0,
                  "Expected all tensors to be on the same device, but found at least two devices, ",
                  device, " and ", tensor.device());
      return tensor.cpu();
    });
  }
  op.callBoxed(stack);
  const at::Tensor result = stack->back().toTensor().to(device);
  if (out.defined() && !out.is_sparse()) {
    at::native::resize_output(out, result.sizes());
  }
  stack->back() = out.defined() ? out.copy_(result) : result;
}

void refuse_sparse_op(const c10::OperatorHandle& op, Stack* /*stack*/) {
  TORCH_CHECK(false, "CAUTION: The operator '", op.operator_name(),
              "' is not currently supported on the NPU backend.",
              runtime::closing_line(runtime::kOpNotSupported));
}

}  // namespace

void register_sparse_ops() {
  constexpr auto kKey = c10::DispatchKey::SparsePrivateUse1;
  torch::Library& library = permanent_library("aten", kKey);
  for (const std::string_view name : rules::words_of(kOnAnyDevice)) {
    if (const auto op = rules::find_aten_op(name);
        op && op->hasKernelForDispatchKey(c10::DispatchKey::SparseCPU)) {
      library.impl(std::string(name).c_str(),
                   torch::CppFunction::makeFromBoxedFunction<&run_pytorchs>());
    }
  }
  for (const char* name : {"_coalesce", "add.out", "mul.out"}) {
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<&run_on_host>());
  }
  permanent_library("_", kKey).fallback(
      torch::CppFunction::makeFromBoxedFunction<&refuse_sparse_op>());
}

}  // namespace foothill::aten
