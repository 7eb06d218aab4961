#include "rules/defects.h"

#include <algorithm>

#include "rules/formats.h"
#include "runtime/findings/hazards.h"

namespace foothill::rules {
namespace {

bool refuses_a_convolutions_gradient(const Call& call) {
  const KernelLimits& limits = call.op.limits;
  return formats::any_labelled() && limits.has_aclnn && !limits.has_compiler &&
         !limits.takes_internal_formats &&
         std::ranges::any_of(call.operands, [](const Operand& operand) {
           return formats::label_of(*operand.tensor) == formats::kReportedAsInternal;
         });
}

}  // namespace

void warn_of_defects(const Call& call, const chip::Family& family) {
  std::string text;
  if (const Check defect = call.op.record.defect) {
    text = defect({.schema = call.op.schema, .arguments = call.arguments}, family);
  } else if (refuses_a_convolutions_gradient(call)) {
    text =
        "With internal formats allowed, a convolution's gradient has come out in one, and such an "
        "op has failed with 'do not support internal format' (ultralytics/ultralytics#22270). Set "
        "torch.npu.config.allow_internal_format = False.";
  }
  if (!text.empty()) {
    runtime::hazards::warn(call.op.name, text, runtime::interpreter().current_site());
  }
}

}  // namespace foothill::rules
