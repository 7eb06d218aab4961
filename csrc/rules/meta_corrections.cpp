#include "rules/meta_corrections.h"

#include <ATen/core/Tensor.h>

#include <algorithm>

namespace foothill::rules {

void statistics_as_on_cpu(const NamedArguments& call, std::span<c10::IValue> results) {
  const auto is_float32 = [](const c10::IValue& value) {
    return value.isTensor() && value.toTensor().defined() &&
           value.toTensor().scalar_type() == at::kFloat;
  };
  const at::Tensor& input = call["input"].toTensor();
  const at::ScalarType type =
      std::ranges::any_of(call.arguments, is_float32) ? at::kFloat : input.scalar_type();
  const bool is_empty = call.schema.argumentIndexWithName("training") && !call["training"].toBool();
  for (c10::IValue& statistic : results.subspan(1, 2)) {
    statistic = is_empty ? input.new_empty({0}, type) : statistic.toTensor().to(type);
  }
}

}  // namespace foothill::rules
