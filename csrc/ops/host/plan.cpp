#include "ops/host/plan.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/jit_type.h>

#include <algorithm>
#include <array>
#include <span>
#include <string_view>

#include "ops/host/products.h"

namespace foothill::ops {
namespace {

using Extent = Plan::Argument::Extent;
using Kind = Plan::Argument::Kind;

struct OpArgument {
  std::string_view op;
  std::string_view argument;
  bool operator==(const OpArgument&) const = default;
};

// PyTorch's device kernels fetch these from the host themselves.
constexpr auto kAllowedOnHost = std::to_array<OpArgument>({
    {"aten::index", "indices"},
    {"aten::_index_put_impl_", "indices"},
    {"aten::bernoulli_", "p"},
    {"aten::_ctc_loss", "input_lengths"},
    {"aten::_ctc_loss", "target_lengths"},
    {"aten::_ctc_loss_backward", "input_lengths"},
    {"aten::_ctc_loss_backward", "target_lengths"},
    {"aten::_fused_adam_", "lr"},
    {"aten::_fused_adamw_", "lr"},
    {"aten::_fused_sgd_", "lr"},
    {"aten::_fused_adagrad_", "lr"},
});

// Their schemas do not say so.
constexpr auto kAlsoWritten = std::to_array<OpArgument>({
    {"aten::native_batch_norm", "running_mean"},
    {"aten::native_batch_norm", "running_var"},
    {"aten::batch_norm_update_stats", "running_mean"},
    {"aten::batch_norm_update_stats", "running_var"},
});

// Every other tensor argument is touched whole.
constexpr auto kExtents = std::to_array<std::pair<OpArgument, Extent>>({
    {{"aten::index_select", "self"}, Extent::kIndexAlongDim},
    {{"aten::index_add_", "self"}, Extent::kIndexAlongDim},
    {{"aten::index_copy_", "self"}, Extent::kIndexAlongDim},
    {{"aten::index_fill_", "self"}, Extent::kIndexAlongDim},
    {{"aten::index_reduce_", "self"}, Extent::kIndexAlongDim},
    {{"aten::gather", "self"}, Extent::kIndexPerElement},
    {{"aten::scatter_", "self"}, Extent::kIndexPerElement},
    {{"aten::scatter_add_", "self"}, Extent::kIndexPerElement},
    {{"aten::scatter_reduce_", "self"}, Extent::kIndexPerElement},
    {{"aten::index", "self"}, Extent::kAdvancedIndex},
    {{"aten::_index_put_impl_", "self"}, Extent::kAdvancedIndex},
    {{"aten::take", "self"}, Extent::kFlatIndex},
    {{"aten::put_", "self"}, Extent::kFlatIndex},
    {{"aten::embedding_renorm_", "self"}, Extent::kSome},
    {{"aten::_embedding_bag", "weight"}, Extent::kSome},
    {{"aten::_embedding_bag_forward_only", "weight"}, Extent::kSome},
    {{"aten::_embedding_bag_per_sample_weights_backward", "weight"}, Extent::kSome},
    {{"aten::_adaptive_avg_pool2d_backward", "self"}, Extent::kNone},
    {{"aten::_adaptive_avg_pool3d_backward", "self"}, Extent::kNone},
    {{"aten::adaptive_max_pool2d_backward", "self"}, Extent::kNone},
    {{"aten::adaptive_max_pool3d_backward", "self"}, Extent::kNone},
    {{"aten::avg_pool2d_backward", "self"}, Extent::kNone},
    {{"aten::avg_pool3d_backward", "self"}, Extent::kNone},
    {{"aten::fractional_max_pool2d_backward", "self"}, Extent::kNone},
    {{"aten::fractional_max_pool3d_backward", "self"}, Extent::kNone},
    {{"aten::max_pool2d_with_indices_backward", "self"}, Extent::kNone},
    {{"aten::max_pool3d_with_indices_backward", "self"}, Extent::kNone},
    {{"aten::nll_loss_backward", "self"}, Extent::kNone},
    {{"aten::nll_loss2d_backward", "self"}, Extent::kNone},
    {{"aten::reflection_pad1d_backward", "self"}, Extent::kNone},
    {{"aten::reflection_pad2d_backward", "self"}, Extent::kNone},
    {{"aten::reflection_pad3d_backward", "self"}, Extent::kNone},
    {{"aten::replication_pad1d_backward", "self"}, Extent::kNone},
    {{"aten::replication_pad2d_backward", "self"}, Extent::kNone},
    {{"aten::replication_pad3d_backward", "self"}, Extent::kNone},
});

Extent extent_of(const OpArgument& argument) {
  const auto* const row =
      std::ranges::find(kExtents, argument, [](const auto& entry) { return entry.first; });
  return row == kExtents.end() ? Extent::kAll : row->second;
}

bool is_built_in(std::string_view op) {
  return op.starts_with("aten::") || op.starts_with("npu::");
}

Plan::Waits waits_of(const c10::OperatorHandle& op) {
  const std::string& name = op.schema().name();
  if (name == "aten::index" || name == "aten::_index_put_impl_") {
    return Plan::Waits::kForMasks;
  }
  if (name == "aten::repeat_interleave") {
    return Plan::Waits::kWithoutOutputSize;
  }
  // An op that has only a CPU kernel falls back to the host on a card too.
  const bool waits = !is_built_in(name) || op.hasTag(at::Tag::data_dependent_output) ||
                     op.hasTag(at::Tag::dynamic_output_shape);
  return waits ? Plan::Waits::kAlways : Plan::Waits::kNever;
}

bool listed(std::span<const OpArgument> table, const OpArgument& row) {
  return std::ranges::find(table, row) != table.end();
}

Kind kind_of(const c10::TypePtr& type) {
  switch (type->kind()) {
    case c10::TypeKind::TensorType:
      return Kind::kTensors;
    case c10::TypeKind::GeneratorType:
      return Kind::kGenerator;
    case c10::TypeKind::DeviceObjType:
      return Kind::kDevice;
    case c10::TypeKind::OptionalType:
      return kind_of(type->containedType(0));
    case c10::TypeKind::ListType:
      return kind_of(type->containedType(0)) == Kind::kTensors ? Kind::kTensors : Kind::kOther;
    default:
      return Kind::kOther;
  }
}

}  // namespace

Plan::Plan(const c10::OperatorHandle& op)
    : rules(op),
      name(rules.name),
      overload(c10::toString(op.operator_name())),
      waits(waits_of(op)),
      is_product(ops::is_product(op.schema())),
      is_built_in(ops::is_built_in(op.schema().name())),
      computes(overload != "aten::_local_scalar_dense") {
  for (const c10::Argument& argument : op.schema().arguments()) {
    const OpArgument row{.op = name, .argument = argument.name()};
    const c10::AliasInfo* alias = argument.alias_info();
    if (kind_of(argument.type()) == Kind::kGenerator) {
      generator = arguments.size();
    }
    arguments.push_back({
        .name = argument.name(),
        .kind = kind_of(argument.type()),
        .extent = extent_of(row),
        .written = (alias != nullptr && alias->isWrite()) || listed(kAlsoWritten, row),
        .may_be_on_host = listed(kAllowedOnHost, row),
    });
  }
}

}  // namespace foothill::ops
