#include <cmath>

#include "vendor_ops/checks.h"
#include "vendor_ops/definition.h"

namespace foothill::vendor_ops {
namespace {

void admit_adam(Arguments& args) {
  const at::Tensor var = args.tensor("var");
  admit_floats(args, "var");
  for (const std::string_view name : {"m", "v", "grad"}) {
    require_shape(args, name, var.sizes());
    admit_floats(args, name);
  }
}

void admit_adam_w(Arguments& args) {
  admit_adam(args);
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
  const at::Tensor m = widened(args.tensor("m")).mul(beta1).add_(grad, 1 - beta1);
  const at::Tensor v = widened(args.tensor("v")).mul(beta2).addcmul_(grad, grad, 1 - beta2);
  args.tensor("m").copy_(m);
  args.tensor("v").copy_(v);
  return {m, v};
}

/// The powers are those of this step, and epsilon is added before the bias is corrected.
Tensors adam(const Arguments& args) {
  const at::Tensor grad = widened(args.tensor("grad"));
  const auto [m, v] = update_moments(args, grad);
  if (args.flag("use_nesterov")) {
    m.lerp_(grad.to(m.scalar_type()), 1 - args.number("beta1"));
  }
  const double rate = args.number("lr") * std::sqrt(1 - args.number("beta2_power")) /
                      (1 - args.number("beta1_power"));
  const at::Tensor var = args.tensor("var");
  var.copy_(widened(var).addcdiv(m, v.sqrt_().add_(args.number("epsilon")), -rate));
  return {};
}

/// The powers are those of the step before. `max_grad_norm` is only read.
Tensors adam_w(const Arguments& args) {
  const at::Tensor grad = widened(args.tensor("grad"));
  const auto [m, v] = update_moments(args, args.flag("maximize") ? grad.neg() : grad);
  if (args.flag("amsgrad")) {
    v.clamp_min_(args.tensor("max_grad_norm").to(v.scalar_type()));
  }
  const double lr = args.number("lr");
  const double correction1 = 1 - (args.number("beta1_power") * args.number("beta1"));
  const double correction2 = 1 - (args.number("beta2_power") * args.number("beta2"));
  const at::Tensor var = args.tensor("var");
  var.copy_(widened(var)
                .mul(1 - (lr * args.number("weight_decay")))
                .addcdiv_(m, v.div_(correction2).sqrt_().add_(args.number("epsilon")),
                          -lr / correction1));
  return {};
}

/// The compilers can only trace an op that writes its arguments if it returns none of them, so the
/// vendor's `out` overload calls one that returns nothing.
Stack update_in_place(const Arguments& args) {
  const std::string_view op = args.op();
  delegate(c10::str("_", op.substr(op.rfind(':') + 1), "_"), args);
  return {args["var"], args["m"], args["v"]};
}

Stack refuse_without_out(const Arguments& args) {
  TORCH_CHECK(false, args.op(), " is not implemented for Tensor: pass out=(var, m, v)");
}

void define_optimizer(const std::string& name, const std::string& parameters,
                      void (*admit)(Arguments&), Tensors (*compute)(const Arguments&)) {
  const std::string state = "Tensor(a!) var, Tensor(b!) m, Tensor(c!) v";
  define_composite(c10::str(name, "(", parameters, ") -> (Tensor, Tensor, Tensor)"),
                   refuse_without_out);
  define_composite(c10::str(name, ".out(", parameters, ", *, ", state,
                            ") -> (Tensor(a!), Tensor(b!), Tensor(c!))"),
                   update_in_place);
  define({
      .schema = c10::str("_", name, "_(", state, ", ", parameters, ") -> ()"),
      .infer = [](const Arguments&) { return Shapes(); },
      .admit = admit,
      .compute = compute,
  });
}

}  // namespace

void define_adam() {
  define_optimizer("npu_apply_adam",
                   "Scalar beta1_power, Scalar beta2_power, Scalar lr, Scalar beta1, Scalar beta2, "
                   "Scalar epsilon, Tensor grad, bool? use_locking, bool? use_nesterov",
                   admit_adam, adam);
  define_optimizer("npu_apply_adam_w",
                   "Scalar beta1_power, Scalar beta2_power, Scalar lr, Scalar weight_decay, "
                   "Scalar beta1, Scalar beta2, Scalar epsilon, Tensor grad, "
                   "Tensor? max_grad_norm, bool? amsgrad, bool? maximize",
                   admit_adam_w, adam_w);
}

}  // namespace foothill::vendor_ops
