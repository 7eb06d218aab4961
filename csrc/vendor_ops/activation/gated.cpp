// Gated linear units: half of the input is activated, and multiplies the other half.

#include <ATen/ops/cat.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/gelu_backward.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/silu_backward.h>
#include <c10/util/accumulate.h>

#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"

namespace foothill::vendor_ops {
namespace {

Shape half_shape(const Arguments& args) {
  const at::Tensor x = args.tensor("self");
  require(args, x.dim() > 0, "self should have at least one dimension.");
  Shape shape(x);
  shape.sizes[c10::maybe_wrap_dim(args.integer("dim"), x.dim())] /= 2;
  return shape;
}

void validate_halves(Arguments& args) {
  const at::Tensor x = args.tensor("self");
  require(args, x.size(args.integer("dim")) % 2 == 0, "the size of dimension ", args.integer("dim"),
          " should be even, but self has shape ", x.sizes());
  check_floats(args, "self");
  if (args.find("grad_output") != nullptr) {
    require_shape(args, "grad_output", C10_AS_INTARRAYREF_SLOW(half_shape(args).sizes));
  }
}

/// The half that is activated, and the half that multiplies it.
std::pair<at::Tensor, at::Tensor> gate_and_factor(const Arguments& args, bool gate_is_left) {
  const Tensors halves = upcast(args.tensor("self")).tensor_split(2, args.integer("dim"));
  return {halves[gate_is_left ? 0 : 1], halves[gate_is_left ? 1 : 0]};
}

/// Source: hicann/ops-nn, activation/swi_glu/op_host/swi_glu_tiling.cpp.
void validate_swiglu(Arguments& args) {
  constexpr std::int64_t kAlignedBytes = 64;
  validate_halves(args);
  if (runs_on({&chip::k310P})) {
    const at::Tensor x = args.tensor("self");
    const std::int64_t dim = c10::maybe_wrap_dim(args.integer("dim"), x.dim());
    const std::int64_t bytes = c10::multiply_integers(x.sizes().slice(dim)) / 2 * x.element_size();
    limit(args, bytes % kAlignedBytes == 0 || x.numel() == 0,
          "input shape is not support Non-64B aligned. On this chip, half a row should be a "
          "multiple of 64 bytes, but it has ",
          bytes);
  }
}

Tensors swiglu(const Arguments& args) {
  const auto [gate, factor] = gate_and_factor(args, /*gate_is_left=*/true);
  return {at::silu(gate).mul_(factor)};
}

Tensors swiglu_backward(const Arguments& args) {
  const auto [gate, factor] = gate_and_factor(args, /*gate_is_left=*/true);
  const at::Tensor grad = args.tensor("grad_output").to(compute_dtype(args.tensor("self")));
  return {at::cat({at::silu_backward(grad.mul(factor), gate), at::silu(gate).mul_(grad)},
                  args.integer("dim"))};
}

std::string_view geglu_approximation(const Arguments& args) {
  return args.integer("approximate") == 1 ? "tanh" : "none";
}

void validate_geglu(Arguments& args) {
  const std::int64_t approximate = args.integer("approximate");
  require(args, approximate == 0 || approximate == 1,
          "approximate should be 0 (erf) or 1 (tanh), but got ", approximate);
  validate_halves(args);
}

Tensors geglu(const Arguments& args) {
  const auto [gate, factor] = gate_and_factor(args, args.flag("activate_left"));
  const at::Tensor activated = at::gelu(gate, geglu_approximation(args));
  return {activated.mul(factor), activated};
}

void validate_geglu_grad(Arguments& args) {
  validate_geglu(args);
  require_shape(args, "gelu", args.tensor("grad_output").sizes());
}

Tensors geglu_grad(const Arguments& args) {
  const bool left = args.flag("activate_left");
  const auto [gate, factor] = gate_and_factor(args, left);
  const at::Tensor grad = args.tensor("grad_output").to(compute_dtype(args.tensor("self")));
  const at::Tensor of_gate = at::gelu_backward(grad.mul(factor), gate, geglu_approximation(args));
  const at::Tensor of_factor = grad.mul(args.tensor("gelu"));
  return {at::cat({left ? of_gate : of_factor, left ? of_factor : of_gate}, args.integer("dim"))};
}

std::int64_t dims_before_halves(const Arguments& args) {
  return c10::maybe_wrap_dim(args.integer("dim"), args.tensor("self").dim());
}

/// One sharding for each dimension but the one that is halved.
Shardings beside_halves(const Arguments& args, std::initializer_list<std::string_view> arguments) {
  Shardings shardings = along_leading_dims(args.tensor("self").dim(), arguments, 1);
  if (!shardings.empty()) {
    shardings.erase(shardings.begin() + dims_before_halves(args));
  }
  return shardings;
}

void define_gated_units() {
  define({
      .schema = "npu_swiglu(Tensor self, int dim=-1) -> Tensor",
      .doc = "`silu(a)·b`, for the halves `a` and `b` of `self` along `dim`.",
      .infer = [](const Arguments& args) { return Shapes{half_shape(args)}; },
      .validate = validate_swiglu,
      .compute = swiglu,
      .sharding = [](const Arguments& args) { return beside_halves(args, {"self"}); },
      .derivative =
          Derivative{.op = "npu_swiglu_backward", .gradients = {"grad_output"}, .inputs = {"self"}},
  });
  define({
      .schema = "npu_swiglu_backward(Tensor grad_output, Tensor self, int dim=-1) -> Tensor",
      .doc = "The gradient of `npu_swiglu`.",
      .infer = like_self,
      .validate = validate_halves,
      .compute = swiglu_backward,
      .sharding =
          [](const Arguments& args) { return beside_halves(args, {"grad_output", "self"}); },
  });
  define({
      .schema = "npu_geglu(Tensor self, int dim=-1, int approximate=1, bool activate_left=False) "
                "-> (Tensor, Tensor)",
      .doc =
          "`a·gelu(b)` and `gelu(b)`, for the halves `a` and `b` of `self`. By default with tanh.",
      .infer = [](const Arguments& args) { return Shapes(2, half_shape(args)); },
      .validate = validate_geglu,
      .compute = geglu,
      .sharding =
          [](const Arguments& args) {
            return along_leading_dims(dims_before_halves(args), {"self"}, 2);
          },
      .derivative =
          Derivative{
              .op = "npu_geglu_grad",
              .gradients = {"grad_output"},
              .inputs = {"self"},
              .save = [](const Arguments&, const Stack& results) -> std::vector<Named> {
                return {{"gelu", results[1]}};
              },
          },
  });
  define({
      .schema = "npu_geglu_grad(Tensor grad_output, Tensor self, Tensor gelu, int dim=-1, "
                "int approximate=1, bool activate_left=False) -> Tensor",
      .doc = "The gradient of `npu_geglu`.",
      .infer = like_self,
      .validate = validate_geglu_grad,
      .compute = geglu_grad,
  });
}

const Registration kGatedUnits(define_gated_units);

}  // namespace
}  // namespace foothill::vendor_ops
