// A tensor on the CPU may be written through indices that are on a card. Source: Ascend/op-plugin,
// op_plugin/ops/opapi/IndexPutKernelNpuOpApi.cpp, which hands such a call to PyTorch's own kernel.

#include <ATen/ops/_index_put_impl.h>

#include "aten/overrides/override.h"
#include "aten/register.h"

namespace foothill::aten {
namespace {

std::optional<Stack> put_on_the_host(const OverriddenCall& call) {
  at::Tensor self = call.tensor("self");
  const at::Tensor values = call.tensor("values");
  if (!self.is_cpu() || !values.is_cpu()) {
    return std::nullopt;
  }
  c10::List<std::optional<at::Tensor>> indices;
  for (const c10::IValue& index : call["indices"].toListRef()) {
    const bool is_given = index.isTensor() && index.toTensor().defined();
    indices.push_back(is_given ? std::optional(index.toTensor().cpu()) : std::nullopt);
  }
  return Stack{at::_index_put_impl_(self, indices, values, call["accumulate"].toBool(),
                                    call["unsafe"].toBool())};
}

}  // namespace

void register_indexing(torch::Library& library) {
  register_device_override(library, "_index_put_impl_", put_on_the_host);
}

}  // namespace foothill::aten
