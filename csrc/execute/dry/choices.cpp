#include "execute/dry/choices.h"

#include <ATen/ops/arange.h>

#include <string_view>

#include "execute/alias.h"
#include "execute/op_call.h"
#include "runtime/dry/contents.h"

namespace foothill::execute::dry {
namespace {

/// Beyond so many, choices stay zeros, which cost the host no memory.
constexpr std::int64_t kMostChoices = 4 << 20;

void set_choices(const at::Tensor& result, const at::Tensor& values) {
  by_address(result, c10::kCPU).copy_(values);
  runtime::dry::set_contents(result.storage().data(), {.stand_in = true, .choices = true});
}

/// Row after row takes the next places of `count`, and starts again after the last.
void take_turns(const at::Tensor& result, std::int64_t count, std::int64_t dim = -1) {
  if (count == 0 || result.numel() == 0 || result.numel() > kMostChoices) {
    return;
  }
  const at::Tensor rows = by_address(result, c10::kCPU).transpose(dim, -1);
  at::Tensor turns = at::arange(result.numel(), at::kLong).view(rows.sizes());
  if (rows.dim() > 0 && rows.size(-1) == count) {  // Whole orders, as of `sort`: rotate them.
    turns = turns.add(turns.floor_divide(count));
  }
  set_choices(result, turns.remainder(count).transpose(dim, -1));
}

/// `npu_moe_init_routing_v2` counts the tokens of each expert, or their running total.
void share_tokens(const rules::NamedArguments& call, const at::Tensor& counts) {
  const std::int64_t experts = call["expert_num"].toInt();
  if (!counts.defined() || counts.dim() != 1 || experts <= 0) {
    return;
  }
  const std::int64_t tokens = call["expert_idx"].toTensor().numel();
  const at::Tensor shares =
      at::arange(counts.numel(), at::kLong).lt(tokens % experts).add(tokens / experts);
  set_choices(counts, call["expert_tokens_num_type"].toInt() == 0 ? shares.cumsum(0) : shares);
}

}  // namespace

void make_up_choices(const rules::OpInfo& op, Values arguments, Values results, bool was_computed) {
  if (results.empty() || !results.back().isTensor() || arguments.empty() ||
      !arguments[0].isTensor()) {
    return;
  }
  const KernelScope scope;
  const std::string_view name = op.name;
  const rules::NamedArguments call{.schema = op.schema, .arguments = arguments};
  const at::Tensor& input = arguments[0].toTensor();
  const at::Tensor& last = results.back().toTensor();
  if (name == "aten::all") {  // Programs ask whether all is well, and whether any is not.
    if (!was_computed || !runtime::dry::contents_of(input.storage().data()).choices) {
      by_address(last, c10::kCPU).fill_(1);
    }
  } else if (name.find("linalg_") != std::string_view::npos && last.scalar_type() == at::kInt &&
             op.schema.returns().back().name() == "info") {  // No matrix is singular.
    by_address(last, c10::kCPU).zero_();
  } else if (!input.defined() || !input.is_floating_point() || input.dim() == 0) {
    return;
  } else if (name == "aten::topk" || name == "aten::sort") {
    take_turns(last, input.size(call["dim"].toInt()), call["dim"].toInt());
  } else if (name == "aten::argmax" || (name == "aten::max" && results.size() == 2)) {
    take_turns(last, call["dim"].isNone() ? input.numel() : input.size(call["dim"].toInt()));
  } else if (name.starts_with("npu::npu_moe_gating_top_k")) {
    take_turns(results[1].toTensor(), input.size(-1));
  } else if (name == "npu::npu_moe_init_routing_v2" && !was_computed) {
    share_tokens(call, results[2].toTensor());
  }
}

}  // namespace foothill::execute::dry
