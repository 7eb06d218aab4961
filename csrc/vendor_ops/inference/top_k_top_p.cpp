// Sources: Ascend/op-plugin, docs/zh/custom_APIs/torch_npu/torch_npu-npu_top_k_top_p.md, and
// hicann/ops-nn, index/apply_top_k_top_p_with_sorted/op_api.

#include <limits>

#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"

namespace foothill::vendor_ops {
namespace {

void validate_top_k_top_p(Arguments& args) {
  const at::Tensor logits = args.tensor("logits");
  limit(args, !args["p"].isNone() || !args["k"].isNone(),
        "The inputs, p and k, should not be nullptr at the same time.");
  require_rank(args, "logits", 2);
  require_shape(args, "p", {logits.size(0)});
  require_shape(args, "k", {logits.size(0)});
  check_floats(args, "logits");
  limit_dtype(args, "p", {logits.scalar_type()});
  check_indices(args, "k", at::kInt);
}

Tensors top_k_top_p(const Arguments& args) {
  constexpr double kDropped = -std::numeric_limits<double>::infinity();
  const at::Tensor logits = upcast(args.tensor("logits"));
  if (logits.numel() == 0) {
    return {logits};
  }
  const std::int64_t words = logits.size(1);
  const auto [sorted, order] = logits.sort(/*stable=*/true, 1, /*descending=*/false);
  if (const at::Tensor k = args.tensor("k"); k.defined()) {
    const at::Tensor place = k.to(at::kLong).neg().add_(words).clamp_min_(0);
    place.masked_fill_(k.le(0), 0);
    sorted.masked_fill_(sorted.lt(sorted.gather(1, place.unsqueeze(1))), kDropped);
  }
  if (const at::Tensor p = args.tensor("p"); p.defined()) {
    const at::Tensor tail = sorted.softmax(1).cumsum_(1).le(upcast(p).neg().add_(1).unsqueeze(1));
    tail.select(1, -1).fill_(false);
    sorted.masked_fill_(tail, kDropped);
  }
  return {sorted.scatter(1, order, sorted)};
}

void define_top_k_top_p() {
  define({
      .schema = "npu_top_k_top_p(Tensor logits, Tensor? p=None, Tensor? k=None) -> Tensor",
      .doc = "`logits`, with -inf outside each row's `k` largest, and then outside its nucleus of "
             "probability `p`.",
      .chips = a2_and_later(),
      .infer = [](const Arguments& args) -> Shapes { return {Shape(args.tensor("logits"))}; },
      .validate = validate_top_k_top_p,
      .compute = top_k_top_p,
  });
}

const Registration kTopKTopP(define_top_k_top_p);

}  // namespace
}  // namespace foothill::vendor_ops
