// Padding of floats of 8 and 4 bits. Sources: Ascend/op-plugin, ConstantPadNdKernelNpuOpApi.cpp;
// hicann/ops-math, conversion/pad_v3.

#include <ATen/ops/constant_pad_nd.h>

#include <algorithm>

#include "aten/overrides/override.h"
#include "aten/register.h"
#include "torch_adapter/dtypes.h"

namespace foothill::aten {
namespace {

std::optional<Stack> pad_small_floats(const OverriddenCall& call) {
  const at::Tensor self = call.tensor("self");
  if (!self.is_floating_point() || self.element_size() != 1) {
    return std::nullopt;
  }
  std::vector<std::int64_t> pad = call["pad"].toIntVector();
  if (std::ranges::any_of(pad, [](std::int64_t each) { return each < 0; })) {
    call.refuse(
        "NPU function error: call aclnnConstantPadNd failed, error code is 161002\n"
        "AclNN_Parameter_Error(EZ1001): For fp8 data type, pad array cannot contain negative "
        "values.");
  }
  if (self.scalar_type() != torch_adapter::kPackedFloat4 || pad.size() < 2) {
    return std::nullopt;
  }
  // The card counts floats along the last axis, and a byte holds two.
  TORCH_CHECK(pad[0] % 2 == 0 && pad[1] % 2 == 0,
              "The elements of pad the first 2 dim must be divided by 2 when input dtype is fp4, "
              "but got ",
              pad[0], " and ", pad[1]);
  TORCH_CHECK(call["value"].toScalar().equal(0), "Fp8/Fp4 only support pad constant value 0.");
  pad[0] /= 2;
  pad[1] /= 2;
  return Stack{at::constant_pad_nd(self.view(at::kByte), pad).view(self.scalar_type())};
}

}  // namespace

void register_padding(torch::Library& library) {
  register_device_override(library, "constant_pad_nd", pad_small_floats);
}

}  // namespace foothill::aten
