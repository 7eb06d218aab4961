#include <numeric>

#include "vendor_ops/checks.h"
#include "vendor_ops/definition.h"

namespace foothill::vendor_ops {
namespace {

/// The axes of `x` that `gamma` spans.
std::vector<std::int64_t> normalized_axes(const at::Tensor& x, const at::Tensor& gamma) {
  std::vector<std::int64_t> axes(gamma.dim());
  std::iota(axes.begin(), axes.end(), x.dim() - gamma.dim());
  return axes;
}

Shape rstd_shape(const Arguments& args, const at::Tensor& x) {
  const at::Tensor gamma = args.tensor("gamma");
  require(args, gamma.dim() > 0, "gamma should have at least one dimension.");
  require(args, gamma.dim() <= x.dim(), "The gamma shape should not be bigger than self shape.");
  Shape shape(x.sym_sizes(), wide_type(x));
  for (const std::int64_t axis : normalized_axes(x, gamma)) {
    shape.sizes[axis] = 1;
  }
  return shape;
}

void admit_norm(const Arguments& args, std::string_view input) {
  const at::Tensor x = args.tensor(input);
  admit_floats(args, input);
  require_shape(args, "gamma", x.sizes().slice(x.dim() - args.tensor("gamma").dim()));
}

Tensors normalize(const Arguments& args, const at::Tensor& input) {
  const at::Tensor x = widened(input);
  const at::Tensor gamma = args.tensor("gamma");
  const at::Tensor rstd = x.square()
                              .mean(normalized_axes(x, gamma), /*keepdim=*/true)
                              .add_(args.number("epsilon"))
                              .rsqrt_();
  return {x.mul(rstd).mul_(gamma), rstd};
}

Shapes infer_rms_norm(const Arguments& args) {
  const at::Tensor x = args.tensor("self");
  return {Shape(x), rstd_shape(args, x)};
}

void admit_rms_norm(Arguments& args) {
  admit_norm(args, "self");
  limit_dtype(args, "gamma", {args.tensor("self").scalar_type(), at::kFloat});
}

Shapes infer_add_rms_norm(const Arguments& args) {
  const at::Tensor x = args.tensor("x1");
  return {Shape(x), rstd_shape(args, x), Shape(x)};
}

void admit_add_rms_norm(Arguments& args) {
  const at::Tensor x = args.tensor("x1");
  admit_norm(args, "x1");
  require_shape(args, "x2", x.sizes());
  limit_dtype(args, "x2", {x.scalar_type()});
  limit_dtype(args, "gamma", {x.scalar_type()});
}

Tensors add_rms_norm(const Arguments& args) {
  const at::Tensor sum = args.tensor("x1").add(args.tensor("x2"));
  Tensors results = normalize(args, sum);
  results.push_back(sum);
  return results;
}

Shapes infer_rms_norm_backward(const Arguments& args) {
  const at::Tensor x = args.tensor("self");
  return {Shape(x), Shape(args.tensor("gamma").sym_sizes(), wide_type(x))};
}

void admit_rms_norm_backward(Arguments& args) {
  const at::Tensor x = args.tensor("self");
  require_shape(args, "rstd", C10_AS_INTARRAYREF_SLOW(rstd_shape(args, x).sizes));
  require_shape(args, "dy", x.sizes());
  admit_norm(args, "self");
}

Tensors rms_norm_backward(const Arguments& args) {
  const at::Tensor gamma = args.tensor("gamma");
  const at::Tensor rstd = args.tensor("rstd");
  const at::Tensor dy = widened(args.tensor("dy"));
  const at::Tensor unit = widened(args.tensor("self")).mul(rstd);
  const at::Tensor scaled = dy.mul(gamma);
  const at::Tensor along = scaled.mul(unit).mean(normalized_axes(unit, gamma), /*keepdim=*/true);
  return {scaled.addcmul_(unit, along, -1).mul_(rstd), dy.mul(unit).sum_to_size(gamma.sizes())};
}

}  // namespace

void define_norms() {
  define({
      .schema = "npu_rms_norm(Tensor self, Tensor gamma, float epsilon=1e-06) -> (Tensor, Tensor)",
      .infer = infer_rms_norm,
      .admit = admit_rms_norm,
      .compute = [](const Arguments& args) { return normalize(args, args.tensor("self")); },
      .derivative =
          Derivative{
              .op = "npu_rms_norm_backward",
              .gradient = "dy",
              .inputs = {"self", "gamma"},
              .keep = [](const Arguments&, const Stack& results) -> std::vector<Named> {
                return {{"rstd", results[1]}};
              },
          },
  });
  define({
      .schema = "npu_rms_norm_backward(Tensor dy, Tensor self, Tensor gamma, Tensor rstd) "
                "-> (Tensor, Tensor)",
      .infer = infer_rms_norm_backward,
      .admit = admit_rms_norm_backward,
      .compute = rms_norm_backward,
  });
  define({
      .schema = "npu_add_rms_norm(Tensor x1, Tensor x2, Tensor gamma, float epsilon=1e-06) "
                "-> (Tensor, Tensor, Tensor)",
      .infer = infer_add_rms_norm,
      .admit = admit_add_rms_norm,
      .compute = add_rms_norm,
  });
}

}  // namespace foothill::vendor_ops
