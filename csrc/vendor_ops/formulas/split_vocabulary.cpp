// The three steps of a linear layer and its cross entropy, for a vocabulary that is split over
// cards. The program reduces the maxima and sums between them. Source: hicann/ops-nn, the manuals
// of aclnnFusedLinearOnlineMaxSum and of its two siblings.

#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>

#include "vendor_ops/framework/formula.h"

namespace foothill::vendor_ops {
namespace {

at::Tensor places_in_a_byte(const at::Tensor& beside) {
  return at::arange(8, beside.options().dtype(at::kInt));
}

at::Tensor logits_of(const Arguments& args) {
  return upcast(args.tensor("input")).mm(upcast(args.tensor("weight")).t());
}

at::Tensor softmax_of(const Arguments& args, const at::Tensor& logits) {
  return logits.sub(args.tensor("logits_max").unsqueeze(-1))
      .exp()
      .div(args.tensor("sum_exp_logits").unsqueeze(-1));
}

Stack local_max_and_sum(const Arguments& args) {
  const at::Tensor logits = logits_of(args).detach();
  const at::Tensor target = args.tensor("target");
  const std::int64_t first = args.integer("vocab_start_index");
  const at::Tensor is_elsewhere =
      target.lt(first).logical_or(target.gt(args.integer("vocab_end_index")));
  const at::Tensor local = target.sub(first).masked_fill(is_elsewhere, 0);
  const at::Tensor most = logits.amax(-1);
  const at::Tensor shifted = logits.sub(most.unsqueeze(-1));
  const at::Tensor predicted = shifted.gather(1, local.to(at::kLong).unsqueeze(1)).squeeze(1);
  const std::int64_t bytes = (target.size(0) + 7) / 8;
  const at::Tensor bits =
      at::constant_pad_nd(is_elsewhere.to(at::kInt), {0, (8 * bytes) - target.size(0)}, 1);
  const at::Tensor packed = bits.view({bytes, 8}).bitwise_left_shift(places_in_a_byte(bits)).sum(1);
  return {most,
          shifted.exp().sum(-1),
          predicted.masked_fill(is_elsewhere, 0),
          packed.to(at::kByte),
          local,
          args.flag("return_logits") ? like(args, "input", logits) : at::Tensor()};
}

Stack loss_from_max_and_sum(const Arguments& args) {
  not_implemented_if(args, args["label_smoothing"].toOptional<double>().value_or(0) != 0,
                     "label_smoothing");
  const at::Tensor logits = args.tensor("vocab_parallel_logits");
  return {args.tensor("sum_exp_logits").log().sub(args.tensor("predicted_logits")),
          logits.defined() ? softmax_of(args, upcast(logits)) : at::Tensor()};
}

Stack linear_loss_backward(const Arguments& args) {
  not_implemented_if(args, args.number("label_smoothing") != 0, "label_smoothing");
  at::Tensor softmax = args.tensor("softmax");
  require(args,
          softmax.defined() ||
              (args.tensor("logits_max").defined() && args.tensor("sum_exp_logits").defined()),
          "it needs softmax, or else logits_max and sum_exp_logits");
  softmax = softmax.defined() ? softmax : softmax_of(args, logits_of(args));
  const at::Tensor packed = args.tensor("target_mask").to(at::kInt).unsqueeze(1);
  const at::Tensor is_elsewhere =
      packed.bitwise_right_shift(places_in_a_byte(packed)).bitwise_and(1).flatten();
  const at::Tensor update =
      is_elsewhere.narrow(0, 0, softmax.size(0)).sub(1).to(softmax.scalar_type());
  const at::Tensor of_logits =
      softmax
          .scatter_add(1, args.tensor("masked_target").to(at::kLong).unsqueeze(1),
                       update.unsqueeze(1))
          .mul(args.tensor("grad").unsqueeze(-1));
  return {like(args, "input", of_logits.mm(upcast(args.tensor("weight")))),
          like(args, "weight", of_logits.t().mm(upcast(args.tensor("input"))))};
}

void define_split_vocabulary() {
  define({
      .schema = "npu_fused_linear_online_max_sum(Tensor input, Tensor weight, Tensor target, "
                "int vocab_start_index, int vocab_end_index, bool return_logits=False) "
                "-> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)",
      .doc =
          "For this card's logits: each row's maximum and sum of exponentials, the target's logit, "
          "a "
          "bit for each target that is elsewhere, the local targets, and the logits. The order of "
          "the bits may not be the card's.",
      .formula = local_max_and_sum,
  });
  define({
      .schema =
          "npu_fused_cross_entropy_loss_with_max_sum(Tensor logits_max, Tensor sum_exp_logits, "
          "Tensor predicted_logits, *, float? label_smoothing=0.0, Tensor? input=None, "
          "Tensor? weight=None, Tensor? vocab_parallel_logits=None) -> (Tensor, Tensor)",
      .doc = "The loss from those, and the softmax if the logits are given.",
      .formula = loss_from_max_and_sum,
  });
  define({
      .schema =
          "npu_fused_linear_cross_entropy_loss_with_max_sum_backward(Tensor grad, Tensor input, "
          "Tensor weight, Tensor target_mask, Tensor masked_target, float label_smoothing=0.0, "
          "Tensor? logits_max=None, Tensor? sum_exp_logits=None, Tensor? softmax=None) "
          "-> (Tensor, Tensor)",
      .doc = "The gradients of that loss, for `input` and `weight`.",
      .formula = linear_loss_backward,
  });
}

const Registration kSplitVocabulary(define_split_vocabulary);

}  // namespace
}  // namespace foothill::vendor_ops
