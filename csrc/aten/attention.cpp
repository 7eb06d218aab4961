// Makes attention take the path on npu that it takes on the CPU.

#include <ATen/native/transformers/attention.h>
#include <ATen/ops/_fused_sdp_choice_native.h>

#include "aten/register.h"

namespace foothill::aten {
namespace {

/// "No" keeps TransformerEncoder from building a nested tensor out of a padded batch.
bool mask_is_left_aligned(const at::Tensor& /*input*/, const at::Tensor& /*mask*/) {
  return false;
}

}  // namespace

void register_attention(torch::Library& library) {
  // It reads only metadata, so it gets the tensors themselves: under vmap or FakeTensor there
  // are no bytes to alias.
  at::native::_fused_sdp_choice_stub.set_privateuse1_dispatch_ptr(
      at::native::_fused_sdp_choice_cpp);
  library.impl("_fused_sdp_choice", TORCH_FN(at::native::_fused_sdp_choice_cpp));
  library.impl("_nested_tensor_from_mask_left_aligned", TORCH_FN(mask_is_left_aligned));
}

}  // namespace foothill::aten
