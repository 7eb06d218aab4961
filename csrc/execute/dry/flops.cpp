#include "execute/dry/flops.h"

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <string_view>
#include <unordered_map>

namespace foothill::execute::dry {
namespace {

using Call = rules::NamedArguments;
/// Counts multiply-adds.
using Formula = double (*)(const Call& call, Values results);

double elements(const c10::IValue& value) {
  double count = 0;
  for_each_tensor(value,
                  [&](const at::Tensor& each) { count += static_cast<double>(each.numel()); });
  return count;
}

double size_of(const c10::IValue& value, std::int64_t dim) {
  return static_cast<double>(value.toTensor().size(dim));
}

/// Each element of the left matrix meets each column of the right one.
template <std::size_t kLeft>
double product(const Call& call, Values /*results*/) {
  return elements(call.arguments[kLeft]) * size_of(call.arguments[kLeft + 1], -1);
}

/// For a right matrix that may be packed.
double product_by_result(const Call& call, Values results) {
  return elements(results[0]) * size_of(call.arguments[0], -1);
}

double grouped_product(const Call& call, Values /*results*/) {
  const c10::IValue& right = call.arguments[1];
  const bool splits_columns =
      call.arguments[0].toTensor().dim() == 3 && right.toTensor().dim() == 2;
  return splits_columns ? size_of(call.arguments[0], 1) * elements(right) : product<0>(call, {});
}

double listed_products(const Call& call, Values /*results*/) {
  return elements(call["x"]) * size_of(call["weight"].toListRef()[0], -1);
}

/// `wide` is the side whose channels are the weight's first dimension.
double convolution_on(const Call& call, const c10::IValue& output) {
  const c10::IValue& wide = call["transposed"].toBool() ? call["input"] : output;
  return elements(wide) * elements(call["weight"]) / std::max(1.0, size_of(call["weight"], 0));
}

double convolution(const Call& call, Values results) {
  return convolution_on(call, results[0]);
}

double convolution_backward(const Call& call, Values /*results*/) {
  const c10::List<bool> wanted = call["output_mask"].toBoolList();
  return convolution_on(call, call["grad_output"]) * ((wanted[0] ? 1 : 0) + (wanted[1] ? 1 : 0));
}

/// How many keys a query meets. Packed sequences count as equally long.
double keys_per_query(const Call& call) {
  if (!call.schema.argumentIndexWithName("input_layout")) {
    return size_of(call["key"], -2);
  }
  if (const auto dim = call["input_layout"].toStringView().find('S'); dim != std::string::npos) {
    return size_of(call["key"], static_cast<std::int64_t>(dim));
  }
  const c10::IValue& ends = call["actual_seq_kvlen"];
  const double count =
      ends.isList() ? static_cast<double>(ends.toListRef().size()) : elements(ends);
  return size_of(call["key"], 0) / std::max(1.0, count);
}

double attention(const Call& call, Values results) {
  return keys_per_query(call) * (elements(call["query"]) + elements(results[0]));
}

/// The scores are computed again, and then each of the two products has two gradients.
double attention_backward(const Call& call, Values /*results*/) {
  const c10::IValue& gradient = call[call.schema.argumentIndexWithName("dy") ? "dy" : "grad_out"];
  return keys_per_query(call) * ((3 * elements(call["query"])) + (2 * elements(gradient)));
}

}  // namespace

double flops_of(const rules::OpInfo& op, Values arguments, Values results) {
  static const std::unordered_map<std::string_view, Formula> formulas = {
      {"aten::mm", product<0>},
      {"aten::bmm", product<0>},
      {"aten::_int_mm", product<0>},
      {"aten::_scaled_mm", product<0>},
      {"aten::addmm", product<1>},
      {"aten::addmm_", product<1>},
      {"aten::addbmm", product<1>},
      {"aten::baddbmm", product<1>},
      {"aten::_grouped_mm", grouped_product},
      {"aten::convolution", convolution},
      {"aten::_convolution", convolution},
      {"aten::convolution_backward", convolution_backward},
      {"aten::_scaled_dot_product_flash_attention_for_cpu", attention},
      {"aten::_scaled_dot_product_flash_attention_for_cpu_backward", attention_backward},
      {"npu::npu_fusion_attention", attention},
      {"npu::npu_fusion_attention_v3", attention},
      {"npu::_npu_seeded_attention", attention},
      {"npu::npu_fusion_attention_grad", attention_backward},
      {"npu::npu_fusion_attention_grad_v3", attention_backward},
      {"npu::_npu_seeded_attention_grad", attention_backward},
      {"npu::npu_grouped_matmul", listed_products},
      {"npu::npu_quant_matmul", product_by_result},
      {"npu::npu_weight_quant_batchmatmul", product_by_result},
      {"npu::_npu_matmul_add_fp32", product<0>},
  };
  const auto found = formulas.find(op.name);
  return found == formulas.end()
             ? 0
             : 2 * found->second({.schema = op.schema, .arguments = arguments}, results);
}

}  // namespace foothill::execute::dry
