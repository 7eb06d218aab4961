// `native_dropout` takes no generator, so the CPU's kernel would draw from the CPU's.

#include <ATen/ops/empty_like.h>
#include <ATen/ops/ones_like.h>

#include "aten/register.h"
#include "rules/check_depth.h"

namespace foothill::aten {
namespace {

std::tuple<at::Tensor, at::Tensor> dropout(const at::Tensor& input, double p,
                                           std::optional<bool> train) {
  const at::TensorOptions mask_options = input.options().dtype(at::kBool);
  if (!train.value_or(true)) {
    return {input.clone(), at::ones_like(input, mask_options)};
  }
  const at::Tensor mask = at::empty_like(input, mask_options).bernoulli_(1 - p);
  return {input.mul(mask).mul_(p == 1 ? 0 : 1 / (1 - p)), mask};
}

}  // namespace

void register_dropout(torch::Library& library) {
  library.impl("native_dropout", TORCH_FN(rules::Exempt<dropout>::call));
}

}  // namespace foothill::aten
