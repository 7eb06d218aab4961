// The vendor's older names for what PyTorch has too. Most are deprecated, and older models use
// them. Source: Ascend/op-plugin, op_plugin/ops/aclops.

#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/mish.h>
#include <ATen/ops/silu.h>

#include <bit>
#include <limits>

#include "rules/saturation.h"
#include "vendor_ops/framework/formula.h"

namespace foothill::vendor_ops {
namespace {

at::Tensor dense_copy(const at::Tensor& view) {
  return view.clone(at::MemoryFormat::Contiguous);
}

Stack slice_box(const Arguments& args) {
  at::Tensor part = args.tensor("self");
  const std::vector<std::int64_t> offsets = args.integers("offsets");
  const std::vector<std::int64_t> sizes = args.integers("size");
  require(args, std::ssize(offsets) == part.dim() && std::ssize(sizes) == part.dim(),
          "offsets and size should have an entry for each of the ", part.dim(), " dimensions");
  for (std::int64_t dim = 0; dim < part.dim(); ++dim) {
    part = sizes[dim] == -1 ? part.slice(dim, offsets[dim])
                            : part.narrow(dim, offsets[dim], sizes[dim]);
  }
  return {dense_copy(part)};
}

/// `tensor[begin:end:step]` along a dimension, as Python means it for a step of either sign.
at::Tensor python_slice(const at::Tensor& tensor, std::int64_t dim,
                        std::optional<std::int64_t> begin, std::optional<std::int64_t> end,
                        std::int64_t step) {
  if (step > 0) {
    return tensor.slice(dim, begin, end, step);
  }
  const auto mirrored = [](std::optional<std::int64_t> place) {
    return place ? std::optional(-1 - *place) : std::nullopt;
  };
  return tensor.flip(dim).slice(dim, mirrored(begin), mirrored(end), -step);
}

Stack strided_slice(const Arguments& args) {
  at::Tensor part = args.tensor("self");
  const std::vector<std::int64_t> begin = args.integers("begin");
  const std::vector<std::int64_t> end = args.integers("end");
  const std::vector<std::int64_t> steps = args.integers("strides");
  const auto mask = [&](const char* name) {
    return static_cast<std::uint64_t>(args.integer(name));
  };
  require(args, begin.size() == end.size() && begin.size() == steps.size() && begin.size() <= 8,
          "begin, end and strides should have the same length, of at most 8");
  require(args, std::popcount(mask("ellipsis_mask")) <= 1, "there may be only one ellipsis");
  std::int64_t dim = 0;
  for (std::size_t entry = 0; entry < begin.size(); ++entry) {
    const auto has = [&](const char* name) { return ((mask(name) >> entry) & 1U) != 0; };
    require(args, steps[entry] != 0, "a stride cannot be 0");
    if (has("ellipsis_mask")) {
      const std::uint64_t later = ((1U << begin.size()) - 1) & ~mask("new_axis_mask");
      dim = part.dim() - std::popcount(later >> (entry + 1));
    } else if (has("new_axis_mask")) {
      part = part.unsqueeze(dim++);
    } else if (has("shrink_axis_mask")) {
      require(args, steps[entry] > 0, "the stride of a shrunk axis should be positive");
      part = part.select(dim, begin[entry]);
    } else {
      part =
          python_slice(part, dim++, has("begin_mask") ? std::nullopt : std::optional(begin[entry]),
                       has("end_mask") ? std::nullopt : std::optional(end[entry]), steps[entry]);
    }
  }
  return {dense_copy(part)};
}

Stack one_hot(const Arguments& args) {
  const at::Tensor self = args.tensor("self");
  const at::Tensor hits = self.unsqueeze(-1).eq(at::arange(args.integer("depth"), self.options()));
  const at::Tensor values =
      hits.new_full_symint(hits.sym_sizes(), args["off_value"].toScalar(), at::kFloat)
          .masked_fill_(hits, args["on_value"].toScalar());
  return {values.movedim(-1, args.integer("num_classes")).contiguous()};
}

Stack linear(const Arguments& args) {
  require_rank(args, "input", 2);
  require_rank(args, "weight", 2);
  return {at::linear(args.tensor("input"), args.tensor("weight"), args.tensor("bias"))};
}

Stack batched_product(const Arguments& args) {
  const at::Tensor product = args.tensor("self").matmul(args.tensor("mat2"));
  const std::vector<std::int64_t> sizes = args.integers("output_sizes");
  return {sizes.empty() ? product : product.reshape(sizes)};
}

Stack reshape_and_permute(const Arguments& args) {
  const at::Tensor self = args.tensor("self");
  const std::vector<std::int64_t> order = args.integers("perm");
  const std::vector<std::int64_t> shape = args.integers("shape");
  return {args.flag("transpose_first") ? dense_copy(self.permute(order)).view(shape)
                                       : dense_copy(self.reshape(shape).permute(order))};
}

/// Its pairs start at the first dimension, and PyTorch's at the last.
Stack pad_with_zeros(const Arguments& args) {
  const std::vector<std::int64_t> given = args.integers("paddings");
  const at::Tensor input = args.tensor("input");
  require(args, std::ssize(given) == 2 * input.dim(),
          "paddings should have a pair for each dimension");
  std::vector<std::int64_t> pairs;
  for (std::size_t pair = given.size(); pair > 0; pair -= 2) {
    pairs.insert(pairs.end(), {given[pair - 2], given[pair - 1]});
  }
  return {at::constant_pad_nd(input, pairs)};
}

template <bool IsMaximum>
Stack extreme(const Arguments& args) {
  const at::Tensor self = args.tensor("self");
  const auto [values, indices] = IsMaximum ? self.max(args.integer("dim"), args.flag("keepdim"))
                                           : self.min(args.integer("dim"), args.flag("keepdim"));
  return {values, indices.to(at::kInt)};
}

Stack soft_cross_entropy(const Arguments& args) {
  require_rank(args, "self", 2);
  const at::Tensor log_probabilities = upcast(args.tensor("self")).log_softmax(-1);
  return {like(args, "self", log_probabilities.mul(args.tensor("labels")).sum(-1).neg())};
}

Stack layer_norm(const Arguments& args) {
  return {at::layer_norm(args.tensor("input"), args.integers("normalized_shape"),
                         args.tensor("weight"), args.tensor("bias"), args.number("eps"))};
}

Stack sorted_values(const Arguments& args) {
  return {std::get<0>(args.tensor("self").sort(args.integer("dim"), args.flag("descending")))};
}

Stack permuted(const Arguments& args) {
  return {dense_copy(args.tensor("self").permute(args.integers("perm")))};
}

Stack expanded(const Arguments& args) {
  return {dense_copy(args.tensor("self").expand(args.integers("size")))};
}

template <at::Tensor (*Activation)(const at::Tensor&)>
Stack activated(const Arguments& args) {
  return {Activation(args.tensor("self"))};
}

Stack silu_in_place(const Arguments& args) {
  at::Tensor self = args.tensor("self");
  return {at::silu_(self)};
}

Stack new_status(const Arguments& args) {
  return {args.tensor("self").new_zeros({8}, at::kFloat)};
}

// See Note [Saturation].
Stack read_status(const Arguments& args) {
  return {
      args.tensor("self").new_full({8}, rules::saturation::has_overflowed() ? 1 : 0, at::kFloat)};
}

Stack clear_status(const Arguments& args) {
  rules::saturation::clear_overflow();
  return new_status(args);
}

void define_older_names() {
  const auto add = [](const char* schema, const char* doc, Formula function) {
    define({.schema = schema, .doc = doc, .formula = function});
  };
  add("npu_slice(Tensor self, int[] offsets, int[] size) -> Tensor",
      "A copy of the box that starts at `offsets`.", slice_box);
  add("npu_indexing(Tensor self, int[] begin, int[] end, int[] strides, int begin_mask=0, "
      "int end_mask=0, int ellipsis_mask=0, int new_axis_mask=0, int shrink_axis_mask=0) -> Tensor",
      "A copy of `self[begin:end:strides]`, with the masks of TensorFlow's `strided_slice`.",
      strided_slice);
  add("npu_slice.out(Tensor self, int[] offsets, int[] size, *, Tensor(a!) out) -> Tensor(a!)", "",
      into_out<slice_box>);
  add("npu_indexing.out(Tensor self, int[] begin, int[] end, int[] strides, int begin_mask=0, "
      "int end_mask=0, int ellipsis_mask=0, int new_axis_mask=0, int shrink_axis_mask=0, *, "
      "Tensor(a!) out) -> Tensor(a!)",
      "", into_out<strided_slice>);
  add("npu_one_hot(Tensor self, int num_classes=-1, int depth=1, Scalar on_value=1, "
      "Scalar off_value=0) -> Tensor",
      "One-hot rows of length `depth`, in float32. `num_classes` is their axis.", one_hot);
  add("npu_linear(Tensor input, Tensor weight, Tensor? bias=None) -> Tensor",
      "`F.linear` of a matrix.", linear);
  add("npu_bmmV2(Tensor self, Tensor mat2, int[] output_sizes) -> Tensor", "`matmul`.",
      batched_product);
  add("npu_confusion_transpose(Tensor self, int[] perm, int[] shape, bool transpose_first) -> "
      "Tensor",
      "`permute` and `reshape`, in either order.", reshape_and_permute);
  add("npu_transpose(Tensor self, int[] perm, bool require_contiguous=True) -> Tensor",
      "A contiguous copy of `permute`.", permuted);
  add("npu_broadcast(Tensor self, int[] size) -> Tensor", "A contiguous copy of `expand`.",
      expanded);
  add("npu_pad(Tensor input, int[] paddings) -> Tensor",
      "Pads with zeros, before and after each dimension in turn.", pad_with_zeros);
  add("npu_max.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)",
      "`max`, with int32 indices.", extreme<true>);
  add("npu_min.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)",
      "`min`, with int32 indices.", extreme<false>);
  add("npu_sort_v2(Tensor self, int dim=-1, bool descending=False) -> Tensor",
      "The values of `sort`.", sorted_values);
  add("npu_silu(Tensor self) -> Tensor", "`F.silu`.", activated<at::silu>);
  add("npu_silu_(Tensor(a!) self) -> Tensor(a!)", "`F.silu`, in place.", silu_in_place);
  add("npu_mish(Tensor self) -> Tensor", "`F.mish`.", activated<at::mish>);
  add("npu_layer_norm_eval(Tensor input, int[] normalized_shape, Tensor? weight=None, "
      "Tensor? bias=None, float eps=1e-05) -> Tensor",
      "`F.layer_norm`.", layer_norm);
  add("npu_softmax_cross_entropy_with_logits(Tensor self, Tensor labels) -> Tensor",
      "Each row's cross entropy against probabilities.", soft_cross_entropy);
  add("npu_alloc_float_status(Tensor self) -> Tensor", "Eight zeros, for the next two ops.",
      new_status);
  add("npu_get_float_status(Tensor self, int mode=0) -> Tensor",
      "Ones if a chip that saturates has overflowed, and else zeros.", read_status);
  add("npu_clear_float_status(Tensor self, int mode=0) -> Tensor", "Clears that flag.",
      clear_status);
}

const Registration kOlderNames(define_older_names);

}  // namespace
}  // namespace foothill::vendor_ops
