#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"
#include "vendor_ops/framework/manual.h"

namespace foothill::vendor_ops {
namespace {

Shape loss_shape(const Arguments& args, std::string_view scores) {
  require_rank(args, scores, 2);
  const at::Tensor input = args.tensor(scores);
  return {{args.text("reduction") == "none" ? input.sym_size(0) : 1}, input.scalar_type()};
}

void validate_loss(const Arguments& args, std::string_view scores) {
  const at::Tensor input = args.tensor(scores);
  const std::string& reduction = args.text("reduction");
  require(args, reduction == "mean" || reduction == "sum" || reduction == "none",
          "reduction should be mean, sum or none, but got '", reduction, "'");
  const double smoothing = args.number("label_smoothing");
  require(args, smoothing >= 0 && smoothing <= 1,
          "label_smoothing should be between 0 and 1, but got ", smoothing);
  require(args, input.size(1) > 0, "there should be at least one class");
  not_implemented_if(args, args.number("lse_square_scale_for_zloss") != 0, "the z-loss");
  require_shape(args, "target", {input.size(0)});
  require_shape(args, "weight", {input.size(1)});
  require_dtype(args, "target", {at::kLong, at::kInt});
  check_floats(args, scores);
  manual_says(args, input.size(0) <= 200000, "there are at most 200,000 rows");
  const bool is_weighted = args.tensor("weight").defined() || args.integer("ignore_index") != -100;
  manual_says(args,
              !input.requires_grad() || (smoothing == 0 && (reduction != "mean" || !is_weighted)),
              "gradients need the default label_smoothing, and with 'mean' also the default weight "
              "and ignore_index");
  // Source: hicann/ops-nn, loss/cross_entropy_loss and its _grad, the files in op_host.
  limit_dtype(args, "target", {at::kLong});
  limit_dtype(args, "weight", {at::kFloat});
}

/// The loss of a row is minus the sum of its log-probabilities, each times a weight: `of_target`
/// for its target, and `of_every_class` on top of that. Ignored rows have no loss.
struct LossWeights {
  LossWeights(const Arguments& args, const at::Tensor& log_prob) {
    const std::int64_t classes = log_prob.size(1);
    const at::Tensor given = args.tensor("target").unsqueeze(1);
    ignored = given.eq(args.integer("ignore_index"));
    target = given.masked_fill(ignored, 0).to(at::kLong);
    TORCH_CHECK_INDEX(!target.lt(0).logical_or_(target.ge(classes)).any().item<bool>(), args.op(),
                      ": a target is out of bounds for ", classes, " classes");
    const at::Tensor weight = args.tensor("weight").defined()
                                  ? args.tensor("weight").to(log_prob.scalar_type())
                                  : log_prob.new_ones({classes});
    const at::Tensor picked = weight.take(target).masked_fill_(ignored, 0);
    const double smoothing = args.number("label_smoothing");
    of_target = picked.mul(1 - smoothing);
    if (smoothing > 0) {
      of_every_class = weight.mul(smoothing / static_cast<double>(classes));
    }
    divisor = args.text("reduction") == "mean" ? picked.sum() : log_prob.new_ones({});
  }

  // Each is a column.
  at::Tensor ignored;
  at::Tensor target;
  at::Tensor of_target;
  /// Undefined without smoothing.
  at::Tensor of_every_class;
  at::Tensor divisor;
};

Shapes infer_cross_entropy(const Arguments& args) {
  const at::Tensor input = args.tensor("input");
  const Shape empty({0}, input.scalar_type());
  return {loss_shape(args, "input"), Shape(input), empty, empty};
}

void validate_cross_entropy(Arguments& args) {
  not_implemented_if(args, args.flag("return_zloss"), "the z-loss");
  validate_loss(args, "input");
}

Tensors cross_entropy(const Arguments& args) {
  const at::Tensor log_prob = upcast(args.tensor("input")).log_softmax(1);
  const LossWeights weights(args, log_prob);
  at::Tensor loss = log_prob.gather(1, weights.target).mul_(weights.of_target);
  if (weights.of_every_class.defined()) {
    loss.add_(log_prob.mv(weights.of_every_class).unsqueeze(1));
  }
  loss.neg_().masked_fill_(weights.ignored, 0);
  if (args.text("reduction") != "none") {
    loss = loss.sum().div_(weights.divisor);
  }
  return {loss, log_prob, loss.new_empty({0}), loss.new_empty({0})};
}

Shapes infer_cross_entropy_backward(const Arguments& args) {
  return {Shape(args.tensor("log_prob").sym_sizes(), args.tensor("grad_loss").scalar_type())};
}

void validate_cross_entropy_backward(Arguments& args) {
  const std::int64_t losses = loss_shape(args, "log_prob").sizes[0].expect_int();
  require(args, args.tensor("grad_loss").numel() == losses, "grad_loss should have ", losses,
          " elements, but its shape is ", args.tensor("grad_loss").sizes());
  validate_loss(args, "log_prob");
}

Tensors cross_entropy_backward(const Arguments& args) {
  const at::Tensor log_prob = upcast(args.tensor("log_prob"));
  const LossWeights weights(args, log_prob);
  const bool smooths = weights.of_every_class.defined();
  const at::Tensor grad = log_prob.exp().mul_(
      smooths ? weights.of_target.add(weights.of_every_class.sum()) : weights.of_target);
  grad.scatter_add_(1, weights.target, weights.of_target.neg());
  if (smooths) {
    grad.sub_(weights.of_every_class);
  }
  grad.mul_(upcast(args.tensor("grad_loss")).reshape({-1, 1}).div(weights.divisor));
  return {grad.masked_fill_(weights.ignored, 0)};
}

// A mean is not split: each device would divide by the weight of its own rows.

Shardings shard_cross_entropy(const Arguments& args) {
  const std::string& reduction = args.text("reduction");
  if (reduction == "mean") {
    return {};
  }
  return {{.arguments = {{"input", 0}, {"target", 0}},
           .results = {reduction == "none" ? 0 : kPartialSum, 0, kWholeResult, kWholeResult}}};
}

Shardings shard_cross_entropy_backward(const Arguments& args) {
  const std::string& reduction = args.text("reduction");
  if (reduction == "none") {
    return along_leading_dims(1, {"log_prob", "target", "grad_loss"}, 1);
  }
  return along_leading_dims(reduction == "sum" ? 1 : 0, {"log_prob", "target"}, 1);
}

void define_cross_entropy() {
  const std::string options =
      "str reduction='mean', int ignore_index=-100, float label_smoothing=0.0, "
      "float lse_square_scale_for_zloss=0.0";
  define({
      .schema = "npu_cross_entropy_loss(Tensor input, Tensor target, Tensor? weight=None, " +
                options + ", bool return_zloss=False) -> (Tensor, Tensor, Tensor, Tensor)",
      .doc = "The loss, the log-probabilities, and two empty tensors.",
      .infer = infer_cross_entropy,
      .validate = validate_cross_entropy,
      .compute = cross_entropy,
      .sharding = shard_cross_entropy,
      .derivative =
          Derivative{
              .op = "npu_cross_entropy_loss_backward",
              .gradients = {"grad_loss"},
              .inputs = {"input"},
              .save = [](const Arguments&, const Stack& results) -> std::vector<Named> {
                return {{"log_prob", results[1]}};
              },
          },
  });
  define({
      .schema = "npu_cross_entropy_loss_backward(Tensor grad_loss, Tensor log_prob, Tensor target, "
                "Tensor? weight=None, Tensor? grad_zloss=None, Tensor? lse_for_zloss=None, " +
                options + ") -> Tensor",
      .doc = "The gradient of `npu_cross_entropy_loss`.",
      .infer = infer_cross_entropy_backward,
      .validate = validate_cross_entropy_backward,
      .compute = cross_entropy_backward,
      .sharding = shard_cross_entropy_backward,
  });
}

const Registration kCrossEntropy(define_cross_entropy);

}  // namespace
}  // namespace foothill::vendor_ops
