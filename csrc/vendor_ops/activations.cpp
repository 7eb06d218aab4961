#include <ATen/ops/cat.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/gelu_backward.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/silu_backward.h>

#include "vendor_ops/checks.h"
#include "vendor_ops/definition.h"

namespace foothill::vendor_ops {
namespace {

constexpr double kFastGeluSlope = 1.702;

Shapes like_self(const Arguments& args) {
  return {Shape(args.tensor("self"))};
}

void admit_self(Arguments& args) {
  admit_floats(args, "self");
}

/// The incoming gradient, in the type that the op computes in.
at::Tensor wide_gradient(const Arguments& args, std::string_view name = "grad_output") {
  return args.tensor(name).to(wide_type(args.tensor("self")));
}

// GELU

void admit_gelu(Arguments& args) {
  const std::string& approximate = args.text("approximate");
  require(args, approximate == "none" || approximate == "tanh",
          "approximate argument must be either none or tanh, but got '", approximate, "'.");
  admit_floats(args, "self");
}

Tensors gelu(const Arguments& args) {
  return {at::gelu(widened(args.tensor("self")), args.text("approximate"))};
}

void admit_gelu_backward(Arguments& args) {
  admit_gelu(args);
  require_shape(args, "grad_output", args.tensor("self").sizes());
}

Tensors gelu_backward(const Arguments& args) {
  return {at::gelu_backward(wide_gradient(args), widened(args.tensor("self")),
                            args.text("approximate"))};
}

Tensors fast_gelu(const Arguments& args) {
  const at::Tensor x = widened(args.tensor("self"));
  return {x.mul(kFastGeluSlope).sigmoid_().mul_(x)};
}

void admit_fast_gelu_backward(Arguments& args) {
  admit_floats(args, "self");
  require_shape(args, "grad", args.tensor("self").sizes());
}

/// It is silu(kx) / k, so its slope is silu's at kx.
Tensors fast_gelu_backward(const Arguments& args) {
  return {at::silu_backward(wide_gradient(args, "grad"),
                            widened(args.tensor("self")).mul(kFastGeluSlope))};
}

// Gated units

Shape half_shape(const Arguments& args) {
  const at::Tensor x = args.tensor("self");
  require(args, x.dim() > 0, "self should have at least one dimension.");
  Shape shape(x);
  shape.sizes[c10::maybe_wrap_dim(args.integer("dim"), x.dim())] /= 2;
  return shape;
}

void admit_halves(Arguments& args) {
  const at::Tensor x = args.tensor("self");
  require(args, x.size(args.integer("dim")) % 2 == 0, "the size of dimension ", args.integer("dim"),
          " should be even, but self has shape ", x.sizes());
  admit_floats(args, "self");
  if (args.find("grad_output") != nullptr) {
    require_shape(args, "grad_output", C10_AS_INTARRAYREF_SLOW(half_shape(args).sizes));
  }
}

/// The half that is activated, and the half that multiplies it.
std::pair<at::Tensor, at::Tensor> gate_and_factor(const Arguments& args, bool gate_is_left) {
  const Tensors halves = widened(args.tensor("self")).tensor_split(2, args.integer("dim"));
  return {halves[gate_is_left ? 0 : 1], halves[gate_is_left ? 1 : 0]};
}

Tensors swiglu(const Arguments& args) {
  const auto [gate, factor] = gate_and_factor(args, /*gate_is_left=*/true);
  return {at::silu(gate).mul_(factor)};
}

Tensors swiglu_backward(const Arguments& args) {
  const auto [gate, factor] = gate_and_factor(args, /*gate_is_left=*/true);
  const at::Tensor grad = wide_gradient(args);
  return {at::cat({at::silu_backward(grad.mul(factor), gate), at::silu(gate).mul_(grad)},
                  args.integer("dim"))};
}

std::string_view geglu_approximation(const Arguments& args) {
  return args.integer("approximate") == 1 ? "tanh" : "none";
}

void admit_geglu(Arguments& args) {
  const std::int64_t approximate = args.integer("approximate");
  require(args, approximate == 0 || approximate == 1,
          "approximate should be 0 (erf) or 1 (tanh), but got ", approximate);
  admit_halves(args);
}

Tensors geglu(const Arguments& args) {
  const auto [gate, factor] = gate_and_factor(args, args.flag("activate_left"));
  const at::Tensor activated = at::gelu(gate, geglu_approximation(args));
  return {activated.mul(factor), activated};
}

void admit_geglu_grad(Arguments& args) {
  admit_geglu(args);
  require_shape(args, "gelu", args.tensor("grad_output").sizes());
}

Tensors geglu_grad(const Arguments& args) {
  const bool left = args.flag("activate_left");
  const auto [gate, factor] = gate_and_factor(args, left);
  const at::Tensor grad = wide_gradient(args);
  const at::Tensor of_gate = at::gelu_backward(grad.mul(factor), gate, geglu_approximation(args));
  const at::Tensor of_factor = grad.mul(args.tensor("gelu"));
  return {at::cat({left ? of_gate : of_factor, left ? of_factor : of_gate}, args.integer("dim"))};
}

void define_gelus() {
  define({
      .schema = "npu_gelu(Tensor self, *, str approximate='none') -> Tensor",
      .infer = like_self,
      .admit = admit_gelu,
      .compute = gelu,
      .derivative =
          Derivative{.op = "npu_gelu_backward", .gradient = "grad_output", .inputs = {"self"}},
  });
  define({
      .schema = "npu_gelu_backward(Tensor grad_output, Tensor self, *, str approximate='none') "
                "-> Tensor",
      .infer = like_self,
      .admit = admit_gelu_backward,
      .compute = gelu_backward,
  });
  for (const std::string name : {"npu_fast_gelu", "fast_gelu"}) {
    define({
        .schema = name + "(Tensor self) -> Tensor",
        .infer = like_self,
        .admit = admit_self,
        .compute = fast_gelu,
        .derivative =
            Derivative{.op = "npu_fast_gelu_backward", .gradient = "grad", .inputs = {"self"}},
    });
  }
  define({
      .schema = "npu_fast_gelu_backward(Tensor grad, Tensor self) -> Tensor",
      .infer = like_self,
      .admit = admit_fast_gelu_backward,
      .compute = fast_gelu_backward,
  });
}

void define_gated_units() {
  define({
      .schema = "npu_swiglu(Tensor self, int dim=-1) -> Tensor",
      .infer = [](const Arguments& args) { return Shapes{half_shape(args)}; },
      .admit = admit_halves,
      .compute = swiglu,
      .derivative =
          Derivative{.op = "npu_swiglu_backward", .gradient = "grad_output", .inputs = {"self"}},
  });
  define({
      .schema = "npu_swiglu_backward(Tensor grad_output, Tensor self, int dim=-1) -> Tensor",
      .infer = like_self,
      .admit = admit_halves,
      .compute = swiglu_backward,
  });
  define({
      .schema = "npu_geglu(Tensor self, int dim=-1, int approximate=1, bool activate_left=False) "
                "-> (Tensor, Tensor)",
      .infer = [](const Arguments& args) { return Shapes(2, half_shape(args)); },
      .admit = admit_geglu,
      .compute = geglu,
      .derivative =
          Derivative{
              .op = "npu_geglu_grad",
              .gradient = "grad_output",
              .inputs = {"self"},
              .keep = [](const Arguments&, const Stack& results) -> std::vector<Named> {
                return {{"gelu", results[1]}};
              },
          },
  });
  define({
      .schema = "npu_geglu_grad(Tensor grad_output, Tensor self, Tensor gelu, int dim=-1, "
                "int approximate=1, bool activate_left=False) -> Tensor",
      .infer = like_self,
      .admit = admit_geglu_grad,
      .compute = geglu_grad,
  });
}

}  // namespace

void define_activations() {
  define_gelus();
  define_gated_units();
}

}  // namespace foothill::vendor_ops
