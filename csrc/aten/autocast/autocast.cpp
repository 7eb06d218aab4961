// The vendor's autocast lists, as CUDA's with the differences.
// Source: Ascend/pytorch, torch_npu/csrc/aten/AutoCastOps.cpp.

#include <ATen/Operators.h>
#include <ATen/autocast_mode.h>

#include <string_view>

#include "aten/register.h"

namespace foothill::aten {
namespace {

// PyTorch's macros name its types without their namespace.
using namespace at;  // NOLINT(google-build-using-namespace)

constexpr bool only_cuda_casts(std::string_view op) {
  return op == "rms_norm" || op == "linalg_vecdot" || op == "vdot" ||
         op.find("upsample") != std::string_view::npos;
}

Tensor refuse_binary_cross_entropy(const Tensor& /*input*/, const Tensor& /*target*/,
                                   const std::optional<Tensor>& /*weight*/,
                                   std::int64_t /*reduction*/) {
  TORCH_CHECK(false,
              "torch.nn.functional.binary_cross_entropy and torch.nn.BCELoss are unsafe to "
              "autocast. Leave out the sigmoid before it and use binary_cross_entropy_with_logits "
              "or BCEWithLogitsLoss, or compute this loss outside autocast.");
}

}  // namespace

#define FOOTHILL_CAST(...)                                      \
  if constexpr (!only_cuda_casts(FOOTHILL_NAME(__VA_ARGS__))) { \
    KERNEL_PRIVATEUSEONE(__VA_ARGS__)                           \
  }
#define FOOTHILL_NAME(op, ...) #op
#define FOOTHILL_LOWER(...) FOOTHILL_CAST(__VA_ARGS__, lower_precision_fp)
#define FOOTHILL_FP32(...) FOOTHILL_CAST(__VA_ARGS__, fp32)
#define FOOTHILL_FP32_RESULT(...) FOOTHILL_CAST(__VA_ARGS__, fp32_set_opt_dtype)
#define FOOTHILL_PROMOTE(...) FOOTHILL_CAST(__VA_ARGS__, promote)

void register_autocast() {
  constexpr auto kKey = c10::DispatchKey::AutocastPrivateUse1;
  permanent_library("_", kKey).fallback(torch::CppFunction::makeFallthrough());

  torch::Library& m = permanent_library("aten", kKey);  // The macros expect this name.
  AT_FORALL_LOWER_PRECISION_FP(FOOTHILL_LOWER)
  FOOTHILL_LOWER(cudnn_convolution)
  FOOTHILL_LOWER(cudnn_convolution_transpose)
  AT_FORALL_FP32(FOOTHILL_FP32)
  AT_FORALL_FP32_SET_OPT_DTYPE(FOOTHILL_FP32_RESULT)
  AT_FORALL_DIFFERENT_REDISPATCH_SIGNATURE(KERNEL_DIFFERENT_REDISPATCH_SIGNATURE_PRIVATEUSEONE)
  AT_FORALL_PROMOTE(FOOTHILL_PROMOTE)
  m.impl("binary_cross_entropy", TORCH_FN(refuse_binary_cross_entropy));
}

}  // namespace foothill::aten
