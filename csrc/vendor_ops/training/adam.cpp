#include <cmath>

#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"

namespace foothill::vendor_ops {
namespace {

void validate_adam(Arguments& args) {
  const at::Tensor var = args.tensor("var");
  check_floats(args, "var");
  for (const std::string_view name : {"m", "v", "grad"}) {
    require_shape(args, name, var.sizes());
    check_floats(args, name);
  }
}

void validate_adam_w(Arguments& args) {
  validate_adam(args);
  if (args.flag("amsgrad")) {
    require(args, args.tensor("max_grad_norm").defined(),
            "if amsgrad is true, max_grad_norm input must be entered");
    require_shape(args, "max_grad_norm", args.tensor("var").sizes());
  }
}

/// Updates both moments, and returns them unrounded.
std::pair<at::Tensor, at::Tensor> update_moments(const Arguments& args, const at::Tensor& grad) {
  const double beta1 = args.number("beta1");
  const double beta2 = args.number("beta2");
  const at::Tensor m = upcast(args.tensor("m")).mul(beta1).add_(grad, 1 - beta1);
  const at::Tensor v = upcast(args.tensor("v")).mul(beta2).addcmul_(grad, grad, 1 - beta2);
  args.tensor("m").copy_(m);
  args.tensor("v").copy_(v);
  return {m, v};
}

/// The powers are those of this step, and epsilon is added before the bias is corrected.
Tensors adam(const Arguments& args) {
  const at::Tensor grad = upcast(args.tensor("grad"));
  const auto [m, v] = update_moments(args, grad);
  if (args.flag("use_nesterov")) {
    m.lerp_(grad.to(m.scalar_type()), 1 - args.number("beta1"));
  }
  const double rate = args.number("lr") * std::sqrt(1 - args.number("beta2_power")) /
                      (1 - args.number("beta1_power"));
  const at::Tensor var = args.tensor("var");
  var.copy_(upcast(var).addcdiv(m, v.sqrt_().add_(args.number("epsilon")), -rate));
  return {};
}

/// The powers are those of the step before. `max_grad_norm` is only read.
Tensors adam_w(const Arguments& args) {
  const at::Tensor grad = upcast(args.tensor("grad"));
  const auto [m, v] = update_moments(args, args.flag("maximize") ? grad.neg() : grad);
  if (args.flag("amsgrad")) {
    v.clamp_min_(args.tensor("max_grad_norm").to(v.scalar_type()));
  }
  const double lr = args.number("lr");
  const double correction1 = 1 - (args.number("beta1_power") * args.number("beta1"));
  const double correction2 = 1 - (args.number("beta2_power") * args.number("beta2"));
  const at::Tensor var = args.tensor("var");
  var.copy_(upcast(var)
                .mul(1 - (lr * args.number("weight_decay")))
                .addcdiv_(m, v.div_(correction2).sqrt_().add_(args.number("epsilon")),
                          -lr / correction1));
  return {};
}

void validate_bert_adam(Arguments& args) {
  validate_adam(args);
  not_implemented_if(args, args.integer("adam_mode") != 0 || args.number("max_grad_norm") > 0,
                     "adam_mode=1, and clipping");
}

Tensors bert_adam(const Arguments& args) {
  const auto [m, v] = update_moments(args, upcast(args.tensor("grad")));
  const at::Tensor var = args.tensor("var");
  const at::Tensor step =
      m.div_(v.sqrt_().add_(args.number("epsilon"))).add_(var, args.number("weight_decay"));
  var.copy_(upcast(var).sub(step, args.number("lr")));
  return {};
}

Stack refuse_without_out(const Arguments& args) {
  TORCH_CHECK(false, args.op(), " is not implemented for Tensor: pass out=(var, m, v)");
}

Shardings shard_optimizer(const Arguments& args) {
  const std::int64_t dims = args.tensor("var").dim();
  return args.find("amsgrad") != nullptr && args.tensor("max_grad_norm").defined()
             ? along_leading_dims(dims, {"var", "m", "v", "grad", "max_grad_norm"}, 3)
             : along_leading_dims(dims, {"var", "m", "v", "grad"}, 3);
}

void define_optimizer(const char* name, const char* parameters, const char* doc,
                      void (*validate)(Arguments&), Tensors (*compute)(const Arguments&)) {
  define({
      .schema = c10::str(name, "(", parameters, ") -> (Tensor, Tensor, Tensor)"),
      .composite = refuse_without_out,
  });
  define({
      .schema = c10::str(name, ".out(", parameters,
                         ", *, Tensor(a!) var, Tensor(b!) m, Tensor(c!) v) "
                         "-> (Tensor(a!), Tensor(b!), Tensor(c!))"),
      .doc = doc,
      .validate = validate,
      .compute = compute,
      .sharding = shard_optimizer,
  });
}

void define_adam() {
  define_optimizer(
      "npu_apply_adam",
      "Scalar beta1_power, Scalar beta2_power, Scalar lr, Scalar beta1, Scalar beta2, "
      "Scalar epsilon, Tensor grad, bool? use_locking, bool? use_nesterov",
      "One step of Adam, in place on `out=(var, m, v)`. It takes this step's powers of beta.",
      validate_adam, adam);
  define_optimizer("npu_apply_adam_w",
                   "Scalar beta1_power, Scalar beta2_power, Scalar lr, Scalar weight_decay, "
                   "Scalar beta1, Scalar beta2, Scalar epsilon, Tensor grad, "
                   "Tensor? max_grad_norm, bool? amsgrad, bool? maximize",
                   "One step of AdamW, in place on `out=(var, m, v)`. It takes the previous step's "
                   "powers of beta.",
                   validate_adam_w, adam_w);
  define_optimizer(
      "npu_bert_apply_adam",
      "Scalar lr, Scalar beta1, Scalar beta2, Scalar epsilon, Tensor grad, "
      "Scalar max_grad_norm, Scalar global_grad_norm, Scalar weight_decay, "
      "Scalar? step_size=None, int adam_mode=0",
      "One step of BERT's Adam, which corrects no bias, in place on `out=(var, m, v)`.",
      validate_bert_adam, bert_adam);
}

const Registration kAdam(define_adam);

}  // namespace
}  // namespace foothill::vendor_ops
