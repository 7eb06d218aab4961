#include "ops/host/plan.h"

#include <ATen/core/jit_type.h>

#include <algorithm>
#include <array>
#include <span>
#include <string_view>

namespace foothill::ops {
namespace {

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

Plan::Plan(const c10::FunctionSchema& schema)
    : name(schema.name()), is_aten(name.starts_with("aten::")) {
  for (const c10::Argument& argument : schema.arguments()) {
    const OpArgument row{.op = name, .argument = argument.name()};
    const c10::AliasInfo* alias = argument.alias_info();
    arguments.push_back({
        .name = argument.name(),
        .kind = kind_of(argument.type()),
        .written = (alias != nullptr && alias->isWrite()) || listed(kAlsoWritten, row),
        .may_be_on_host = listed(kAllowedOnHost, row),
    });
  }
}

}  // namespace foothill::ops
