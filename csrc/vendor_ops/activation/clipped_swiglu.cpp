// Source: Ascend/op-plugin, docs/zh/custom_APIs/torch_npu/torch_npu-npu_clipped_swiglu.md.

#include <c10/util/accumulate.h>

#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"

namespace foothill::vendor_ops {
namespace {

Shapes infer_clipped_swiglu(const Arguments& args) {
  const at::Tensor x = args.tensor("x");
  require(args, x.dim() > 0, "x should have at least one dimension");
  Shape shape(x);
  c10::SymInt& size = shape.sizes[c10::maybe_wrap_dim(args.integer("dim"), x.dim())];
  require(args, size % 2 == 0, "dimension ", args.integer("dim"),
          " of x should be even, but its shape is ", x.sym_sizes());
  size = size / 2;
  return {shape};
}

void validate_clipped_swiglu(Arguments& args) {
  check_floats(args, "x");
  require_rank(args, "group_index", 1);
  check_indices(args, "group_index", at::kLong);
}

/// The manual merges `dim` with the axes after it, and takes the pairs from that.
Tensors clipped_swiglu(const Arguments& args) {
  const at::Tensor x = upcast(args.tensor("x"));
  const std::int64_t dim = c10::maybe_wrap_dim(args.integer("dim"), x.dim());
  const std::int64_t rows = c10::multiply_integers(x.sizes().slice(0, dim));
  const std::int64_t pairs = c10::multiply_integers(x.sizes().slice(dim)) / 2;
  const Tensors parts = args.flag("interleaved") ? x.reshape({rows, pairs, 2}).unbind(2)
                                                 : x.reshape({rows, 2, pairs}).unbind(1);
  const double bound = args.number("limit");
  const at::Tensor gate = parts[0].clamp_max(bound);
  const at::Tensor result = gate.mul(args.number("alpha"))
                                .sigmoid_()
                                .mul_(gate)
                                .mul_(parts[1].clamp(-bound, bound).add_(args.number("bias")));
  if (const at::Tensor counts = args.tensor("group_index"); counts.defined()) {
    result.slice(0, counts.sum().item<std::int64_t>()).zero_();
  }
  return {result};
}

void define_clipped_swiglu() {
  define({
      .schema = "npu_clipped_swiglu(Tensor x, *, Tensor? group_index=None, int dim=-1, "
                "float alpha=1.702, float limit=7.0, float bias=1.0, bool interleaved=True) "
                "-> Tensor",
      .doc = "`a·sigmoid(alpha·a)·(b + bias)`, with `a` and `b` clipped to `limit`. They are "
             "neighbours along `dim`, or its halves.",
      .chips = a2_and_later(),
      .infer = infer_clipped_swiglu,
      .validate = validate_clipped_swiglu,
      .compute = clipped_swiglu,
  });
}

const Registration kClippedSwiglu(define_clipped_swiglu);

}  // namespace
}  // namespace foothill::vendor_ops
