#include "rules/refusal.h"

#include <algorithm>
#include <bit>

#include "rules/formats.h"
#include "rules/product_formats.h"
#include "rules/settings.h"

namespace foothill::rules {
namespace {

using Relation = OpInfo::ChipRules::Relation;
using RuleKind = KernelRule::Kind;

bool lacks(Dtypes accepted, c10::ScalarType type) {
  return (dtype_bit(type) & kAny & ~accepted) != 0;
}

std::string dtype_error(std::string_view tensor, c10::ScalarType type, Dtypes accepted,
                        const chip::Family& family) {
  std::string list;
  for (const DtypeName& each : kDtypeNames) {
    if (!lacks(family.has_bfloat16 ? accepted : accepted & ~kBF16, each.type)) {
      list += c10::str(each.in_cann, ',');
    }
  }
  return c10::str("Tensor ", tensor, " not implemented for ", cann_name(type),
                  ", should be in dtype support list [", list, "].");
}

std::string rank_error(std::string_view tensor, std::int64_t rank, std::uint64_t accepted) {
  const int most = std::bit_width(accepted) - 1;
  if (rank > most) {
    return c10::str("The ", tensor, " tensor cannot be larger than ", most, " dimensions.");
  }
  if (const int least = std::countr_zero(accepted); rank < least) {
    return c10::str("The ", tensor, " tensor must have at least ", least, " dimensions.");
  }
  return c10::str("The ", tensor, " tensor cannot have ", rank, " dimensions.");
}

/// Of an argument's tensors, if they are all on the card and agree. Or the value of a `dtype`.
std::optional<c10::ScalarType> type_of(const Call& call, std::size_t argument) {
  if (call.op.arguments[argument].kind != OpInfo::Argument::Kind::kTensors) {
    const bool is_given = !call.arguments.empty() && call.arguments[argument].isInt();
    return is_given ? std::optional(call.arguments[argument].toScalarType()) : std::nullopt;
  }
  std::optional<c10::ScalarType> type;
  for (const Operand& operand : call.operands) {
    if (operand.argument == argument) {
      if (!operand.is_on_card() || type.value_or(operand.type()) != operand.type()) {
        return std::nullopt;
      }
      type = operand.type();
    }
  }
  return type;
}

std::optional<c10::ScalarType> common_type(const Call& call, const Relation& relation) {
  const std::optional<c10::ScalarType> type = type_of(call, relation.arguments.front());
  const auto agrees = [&](std::size_t argument) { return type_of(call, argument) == type; };
  return std::ranges::all_of(relation.arguments, agrees) ? type : std::nullopt;
}

std::string relation_error(const Call& call, const Relation& relation, const chip::Family& family) {
  const std::string& first = call.op.arguments[relation.arguments.front()].name;
  if (relation.kind == RuleKind::kDtypes) {
    const std::optional<c10::ScalarType> type = common_type(call, relation);
    return type && lacks(relation.values, *type)
               ? dtype_error(first, *type, relation.values, family)
               : "";
  }
  if (relation.kind == RuleKind::kSame) {
    const auto one = type_of(call, relation.arguments.front());
    const auto other = type_of(call, relation.arguments.back());
    if (one && other && one != other && lacks(relation.values, *other)) {
      return c10::str("Expected both tensors to have same dtype, but found ", first, ' ',
                      cann_name(*one), " and ", call.op.arguments[relation.arguments.back()].name,
                      ' ', cann_name(*other), '.');
    }
  }
  return {};
}

std::string record_error(const Call& call, const chip::Family& family) {
  const Check check = call.op.record.check;
  return check == nullptr ? ""
                          : check({.schema = call.op.schema, .arguments = call.arguments}, family);
}

/// What the aclnn kernel's own checks say against the call, or nothing.
std::string kernel_error(const Call& call, const chip::Family& family) {
  const OpInfo::ChipRules& rules = call.op.rules_on(family);
  if (rules.is_absent) {
    return c10::str("support for ", family.name, " is not implemented");
  }
  for (const Operand& operand : call.operands) {
    const auto& [dtypes, ranks] = rules.arguments[operand.argument];
    const std::int64_t rank = operand.tensor->dim();
    const bool has_wrong_rank = ((ranks >> std::min<std::uint64_t>(rank, kHighestRank)) & 1U) == 0;
    if ((has_wrong_rank || lacks(dtypes, operand.type())) && operand.is_on_card()) {
      const std::string& name = call.op.arguments[operand.argument].name;
      return has_wrong_rank ? rank_error(name, rank, ranks)
                            : dtype_error(name, operand.type(), dtypes, family);
    }
  }
  for (const Relation& relation : rules.relations) {
    if (std::string error = relation_error(call, relation, family); !error.empty()) {
      return error;
    }
  }
  if (drops_to_float16(call, family) && !settings::allows_float32_as_float16(family)) {
    return "Self dtype DT_FLOAT or mat2 dtype DT_FLOAT not support under keep type mode.";
  }
  if (std::string error = formats::weight_nz_error(call.op, call.operands, family);
      !error.empty()) {
    return error;
  }
  return call.op.record.checks_first ? "" : record_error(call, family);
}

std::string bfloat16_error(const Call& call) {
  const auto found = std::ranges::find_if(call.operands, [](const Operand& operand) {
    return operand.type() == c10::kBFloat16 && operand.is_on_card();
  });
  return found == call.operands.end() ? ""
                                      : c10::str("Tensor ", call.op.arguments[found->argument].name,
                                                 " not implemented for DT_BFLOAT16.");
}

bool has_unwelcome_format(const Call& call) {
  return formats::any_labelled() && !call.op.limits.takes_internal_formats &&
         std::ranges::any_of(call.operands, [](const Operand& operand) {
           return formats::is_internal(*operand.tensor);
         });
}

bool lacks_product_kernel(const Call& call, const chip::Family& family) {
  return formats::product_kernel(call.op, call.operands, family) == formats::ProductKernel::kNone;
}

/// Source: Ascend/op-plugin, torchnpugen/gen.py.
std::optional<Refusal> route_refusal(const Call& call, const chip::Family& family) {
  const KernelLimits& limits = call.op.limits;
  const auto refused = [&](const char* before, const char* after) {
    const std::string_view name = call.op.name;
    return Refusal{.message = c10::str(before, name.substr(name.rfind(':') + 1), after),
                   .code = runtime::kFeatureNotSupported};
  };
  if (!limits.has_aclnn) {
    return limits.has_compiler && family.is_aclnn_only
               ? std::optional(
                     refused("Current device only support aclnn operator, but current operator ",
                             " do not have aclnn implementation"))
               : std::nullopt;
  }
  if (has_unwelcome_format(call) && (!limits.has_compiler || family.is_aclnn_only)) {
    return refused("Current operator ",
                   " do not support internal format. Cast its tensors to Format.ND, or set "
                   "torch.npu.config.allow_internal_format = False.");
  }
  if (family.is_aclnn_only && lacks_product_kernel(call, family)) {
    return Refusal{.message =
                       "matmul got not support format in current device. Only the second "
                       "operand may be FRACTAL_NZ, and both must be 2-D or both 3-D.",
                   .code = runtime::kInvalidParameter};
  }
  return std::nullopt;
}

/// Many kernels return early for an empty input, before they check anything.
bool has_empty_input(const Call& call) {
  return std::ranges::any_of(call.operands, [&](const Operand& operand) {
    return !call.op.arguments[operand.argument].is_out &&
           operand.tensor->sym_numel().maybe_as_int() == 0;
  });
}

}  // namespace

bool takes_compiler_route(const Call& call, const chip::Family& family) {
  return call.op.limits.has_compiler &&
         (!call.op.limits.has_aclnn || settings::compiles_just_in_time(family) ||
          has_unwelcome_format(call) || lacks_product_kernel(call, family) ||
          formats::is_compiled_convolution(call.op, call.operands, family));
}

std::optional<Refusal> refusal(const Call& call, const chip::Family& family) {
  if (std::optional<Refusal> refused = route_refusal(call, family)) {
    return refused;
  }
  const KernelLimits& limits = call.op.limits;
  if (limits.source.empty()) {
    return std::nullopt;
  }
  if (call.op.record.checks_first && !call.op.rules_on(family).is_absent) {
    if (std::string error = record_error(call, family); !error.empty()) {
      return Refusal{.message = std::move(error), .code = runtime::kInvalidParameter};
    }
  }
  std::string error = family.has_bfloat16 ? "" : bfloat16_error(call);
  const Condition reaches = call.op.record.reaches_kernel;
  if (error.empty() && !takes_compiler_route(call, family) &&
      (reaches == nullptr || reaches({.schema = call.op.schema, .arguments = call.arguments}))) {
    error = kernel_error(call, family);
  }
  if (error.empty() || has_empty_input(call)) [[likely]] {
    return std::nullopt;
  }
  if (limits.kernel.empty()) {  // The check is op-plugin's own.
    return Refusal{.message = std::move(error), .code = runtime::kInvalidParameter};
  }
  return Refusal{.message = c10::str("NPU function error: call ", limits.kernel,
                                     " failed, error code is 161002\n"
                                     "AclNN_Parameter_Error(EZ1001): ",
                                     error),
                 .code = runtime::kAclCallFailed};
}

std::optional<c10::ScalarType> dtype_on_ai_cpu(const Call& call, const chip::Family& family) {
  const std::optional<Relation>& relation = call.op.rules_on(family).on_ai_cpu;
  const auto type = relation ? common_type(call, *relation) : std::nullopt;
  return type && (dtype_bit(*type) & relation->values) != 0 ? type : std::nullopt;
}

bool drops_to_float16(const Call& call, const chip::Family& family) {
  return call.op.rules_on(family).lacks_exact_float32 &&
         std::ranges::any_of(call.operands, [&](const Operand& operand) {
           return operand.type() == c10::kFloat && !call.op.arguments[operand.argument].is_out;
         });
}

}  // namespace foothill::rules
