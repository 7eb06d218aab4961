#include "rules/op_info.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/jit_type.h>

#include <algorithm>
#include <string_view>
#include <unordered_set>

#include "rules/fallback.h"
#include "rules/strides.h"
#include "rules/table.h"
#include "runtime/base/immortal.h"
#include "runtime/base/lock.h"
#include "runtime/findings/allowances.h"
#include "runtime/findings/limits.h"

namespace foothill::rules {
namespace {

using Kind = OpInfo::Argument::Kind;

/// Findings remember an op's name for longer than another library may keep the op.
const char* interned(const std::string& name) {
  static auto& names = runtime::immortal<std::unordered_set<std::string>>();
  const runtime::Lock lock;
  return names.insert(name).first->c_str();
}

const OpRecord& aten_record(const c10::OperatorHandle& op) {
  constexpr std::string_view kAten = "aten::";
  const std::string overload = c10::toString(op.operator_name());
  return record_of(overload.starts_with(kAten) ? overload.substr(kAten.size()) : "");
}

const KernelLimits& limits_by_full_name(std::string_view overload) {
  const bool is_the_vendors = overload.starts_with("aten::") || overload.starts_with("npu::");
  return limits_of(is_the_vendors ? overload.substr(overload.rfind(':') + 1) : "");
}

HostWait host_wait_by_tags(const c10::OperatorHandle& op) {
  const bool waits =
      op.hasTag(at::Tag::data_dependent_output) || op.hasTag(at::Tag::dynamic_output_shape);
  return waits ? HostWait::kAlways : HostWait::kNever;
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

void apply(const ArgumentRecord& record, const c10::FunctionSchema& schema,
           OpInfo::Argument& argument) {
  argument.may_be_written = record.written.value_or(argument.may_be_written);
  argument.written_if = schema.argumentIndexWithName(record.written_if);
  argument.converts = record.converts;
  argument.is_judged = record.is_judged;
  argument.may_be_on_host = record.may_be_on_host;
  if (argument.may_be_written || !record.only_in_place) {
    argument.extent = record.extent;
    argument.selector = record.selector;
  }
}

}  // namespace

OpInfo::OpInfo(const c10::OperatorHandle& op) : OpInfo(op, op.operator_name(), aten_record(op)) {}

OpInfo::OpInfo(const c10::OperatorHandle& op, const c10::OperatorName& name, const OpRecord& record)
    : schema(op.schema()),
      record(record),
      name(interned(name.name)),
      overload(c10::toString(name)),
      limits(limits_by_full_name(overload)),
      has_conversions(record.widening.dtypes != 0 || record.host_kernel != nullptr),
      host_kernel(std::ranges::any_of(schema.returns(), &c10::Argument::alias_info)
                      ? nullptr
                      : record.host_kernel),
      has_contiguous_results(allocates_contiguously(op, record)),
      is_pointwise(op.hasTag(at::Tag::pointwise)),
      host_wait(record.host_wait.value_or(host_wait_by_tags(op))) {
  for (const c10::Argument& argument : schema.arguments()) {
    const c10::AliasInfo* alias = argument.alias_info();
    const Kind kind = kind_of(argument.type());
    if (kind == Kind::kGenerator) {
      generator = arguments.size();
    }
    arguments.push_back({.name = argument.name(),
                         .kind = kind,
                         .is_out = argument.is_out(),
                         .may_be_written = alias != nullptr && alias->isWrite()});
  }
  for (const ArgumentRecord& entry : record.arguments) {
    const std::optional<int> index = schema.argumentIndexWithName(entry.name);
    if (index) {
      apply(entry, schema, arguments[*index]);
      has_conversions |= entry.converts.from != 0;
      is_indexed |= arguments[*index].extent == Extent::kIndexed;
    }
  }
  for (ChipRules& rules : rules_) {
    rules.arguments.resize(arguments.size());
  }
  for (const KernelRule& rule : limits.rules) {
    add_rule(rule);
  }
  if (limits.kernel.empty() && record.route != Route::kNotReached) {
    fallback = fallback_of(op);
  }
}

void OpInfo::add_rule(const KernelRule& rule) {
  using RuleKind = KernelRule::Kind;
  ChipRules::Relation relation{.kind = rule.kind, .arguments = {}, .values = rule.values};
  for (const std::string_view argument : rule.arguments) {
    const std::optional<int> index = schema.argumentIndexWithName(argument);
    if (argument != "-" && (!index || !arguments[*index].is_judged)) {
      return;  // It is for another overload of the entry.
    }
    relation.arguments.push_back(index.value_or(0));
  }
  const std::size_t first = relation.arguments.front();
  const bool is_one_tensor = relation.arguments.size() == 1 &&
                             arguments[first].kind == Kind::kTensors &&
                             schema.arguments()[first].type()->kind() != c10::TypeKind::ListType;
  for (const chip::Family* family : chip::kFamilies) {
    ChipRules& rules = rules_[family->index];
    if (((rule.families >> family->index) & 1U) == 0) {
      continue;
    }
    if (rule.kind == RuleKind::kDtypes && is_one_tensor) {
      rules.arguments[first].dtypes &= rule.values;
    } else if (rule.kind == RuleKind::kDtypes || rule.kind == RuleKind::kSame) {
      rules.relations.push_back(relation);
    } else if (rule.kind == RuleKind::kRanks) {
      rules.arguments[first].ranks &= rule.values;
    } else if (rule.kind == RuleKind::kOnAiCpu) {
      rules.on_ai_cpu = relation;
    }
    rules.is_absent |= rule.kind == RuleKind::kAbsent;
    rules.lacks_exact_float32 |= rule.kind == RuleKind::kNoExactFloat32;
  }
}

bool OpInfo::has_other_strides_on_meta() const {
  return record.has_other_strides_on_meta &&
         (!has_contiguous_results || !runtime::limits::enforced() || runtime::is_allowed(name));
}

bool OpInfo::writes(std::size_t index, c10::ArrayRef<c10::IValue> values) const {
  const Argument& argument = arguments[index];
  if (!argument.written_if) {
    return argument.may_be_written;
  }
  const c10::IValue& condition = values[*argument.written_if];
  return condition.isTensor() ? condition.toTensor().defined()
                              : !condition.isNone() && condition.toBool();
}

}  // namespace foothill::rules
