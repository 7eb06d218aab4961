// Sources: Ascend/op-plugin, op_plugin/ops/opapi and docs/zh/custom_APIs.

#include <ATen/ops/cat.h>
#include <ATen/ops/embedding.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/native_dropout.h>
#include <ATen/ops/silu.h>

#include <numeric>

#include "rules/dropout_mask.h"
#include "vendor_ops/framework/formula.h"

namespace foothill::vendor_ops {
namespace {

Stack gelu_times_other_half(const Arguments& args) {
  require_one_of(args, "approximate", {"none", "tanh"});
  const at::Tensor input = upcast(args.tensor("input"));
  require(args, input.dim() > 0 && input.sym_size(-1) % 2 == 0,
          "the last dimension should be even");
  const Tensors halves = input.chunk(2, -1);
  return {like(args, "input", at::gelu(halves[0], args.text("approximate")).mul(halves[1]))};
}

Stack rows_at(const Arguments& args) {
  require_rank(args, "input", 2);
  return {at::embedding(args.tensor("input"), args.tensor("index"))};
}

Stack softmax_with_position_bias(const Arguments& args) {
  at::Tensor scores = upcast(args.tensor("x")).mul(args.number("scale_value"));
  if (const at::Tensor mask = args.tensor("atten_mask"); mask.defined()) {
    scores = scores.add(mask.dim() == 3 ? mask.unsqueeze(1) : mask);  // It has no heads.
  }
  return {like(args, "x", scores.add(args.tensor("relative_pos_bias")).softmax(-1))};
}

at::Tensor ffn_activation(const Arguments& args, const at::Tensor& x) {
  const std::string& name = args.text("activation");
  if (name.ends_with("glu")) {
    const Tensors halves = x.chunk(2, -1);
    const at::Tensor& gate = halves[0];
    return (name == "swiglu"  ? at::silu(gate)
            : name == "geglu" ? at::gelu(gate)
                              : gate.relu())
        .mul(halves[1]);
  }
  if (name == "fastgelu") {
    return x.mul(x.mul(1.702).sigmoid());
  }
  return name == "silu" ? at::silu(x) : name == "gelu" ? at::gelu(x) : x.relu();
}

/// One of the two products. `expert` is empty if the weights have no experts.
at::Tensor ffn_layer(const Arguments& args, const at::Tensor& x, char layer,
                     std::optional<std::int64_t> expert) {
  const auto own = [&](std::string_view name) {
    const at::Tensor all = args.tensor(c10::str(name, layer));
    return all.defined() && expert ? all.select(0, *expert) : all;
  };
  at::Tensor weight = own("weight").to(x.scalar_type());
  // A quantized weight has a scale for each column, or for each group of rows in it.
  const auto for_each_row = [&](const at::Tensor& factors) {
    return factors.dim() == 1 ? factors
                              : factors.repeat_interleave(weight.size(0) / factors.size(0), 0);
  };
  if (const at::Tensor offset = own("antiquant_offset"); offset.defined()) {
    weight = weight.add(for_each_row(offset));
  }
  if (const at::Tensor scale = own("antiquant_scale"); scale.defined()) {
    weight = weight.mul(for_each_row(scale));
  }
  const at::Tensor bias = own("bias");
  return bias.defined() ? x.mm(weight).add(bias) : x.mm(weight);
}

Stack feed_forward(const Arguments& args) {
  require_one_of(args, "activation",
                 {"fastgelu", "gelu", "relu", "silu", "geglu", "swiglu", "reglu"});
  not_implemented_with(args, {"scale", "offset", "deq_scale1", "deq_scale2"});
  const at::Tensor x = args.tensor("x");
  const at::Tensor rows = upcast(x).flatten(0, -2);
  const auto both_layers = [&](const at::Tensor& part, std::optional<std::int64_t> expert) {
    return ffn_layer(args, ffn_activation(args, ffn_layer(args, part, '1', expert)), '2', expert);
  };
  std::vector<std::int64_t> counts = args.integers("expert_tokens");
  if (const std::vector<std::int64_t> ends = args.integers("expert_tokens_index"); !ends.empty()) {
    require(args, counts.empty(), "expert_tokens and expert_tokens_index should not both be given");
    std::adjacent_difference(ends.begin(), ends.end(), std::back_inserter(counts));
  }
  require_rank(args, "weight1", counts.empty() ? 2 : 3);
  Tensors parts = counts.empty() ? Tensors{rows} : rows.split_with_sizes(counts);
  for (std::size_t expert = 0; expert < parts.size(); ++expert) {
    parts[expert] = both_layers(
        parts[expert], counts.empty() ? std::nullopt : std::optional<std::int64_t>(expert));
  }
  return {like(args, "x", at::cat(parts)).view_symint(x.sym_sizes())};
}

/// The card only loads the tensor into its cache.
Stack prefetch(const Arguments& args) {
  require(args, args.integer("max_size") > 0, "The max_size should be greater than zero, but got ",
          args.integer("max_size"));
  require(args, args.integer("offset") >= 0, "The offset should not be smaller than zero, but got ",
          args.integer("offset"));
  return {};
}

Stack fused_matmul(const Arguments& args) {
  require_one_of(args, "fused_op_type",
                 {"", "add", "mul", "relu", "gelu_erf", "gelu_tanh", "16cast32"});
  const std::string& step = args.text("fused_op_type");
  at::Tensor y = upcast(args.tensor("x1")).matmul(upcast(args.tensor("x2")));
  y = args["bias"].isNone() ? y : y.add(args.tensor("bias"));
  if (step == "add" || step == "mul") {
    require(args, !args["x3"].isNone(), "fused_op_type='", step, "' needs x3");
    y = like(args, "x1", y);
    y = step == "add" ? y.add(args.tensor("x3")) : y.mul(args.tensor("x3"));
  } else if (step.starts_with("gelu")) {
    y = at::gelu(y, step == "gelu_erf" ? "none" : "tanh");
  }
  return {step == "16cast32" ? y : like(args, "x1", step == "relu" ? y.relu() : y)};
}

Stack dropout_of_softmax(const Arguments& args) {
  const at::Tensor softmax = args.tensor("x1")
                                 .add(args.tensor("self"), args["alpha"].toScalar())
                                 .softmax(args.integer("dim"));
  const auto [dropped, kept] = at::native_dropout(softmax, args.number("prob"), /*train=*/true);
  return {rules::packed_bits(kept), softmax, dropped};
}

void define_layer_formulas() {
  define({
      .schema = "npu_gelu_mul(Tensor input, *, str approximate='none') -> Tensor",
      .doc = "`gelu` of the first half of each row, times the second.",
      .formula = gelu_times_other_half,
  });
  define({
      .schema = "npu_gather_sparse_index(Tensor input, Tensor index) -> Tensor",
      .doc = "The rows of `input` at `index`.",
      .formula = rows_at,
  });
  define({
      .schema =
          "npu_masked_softmax_with_rel_pos_bias(Tensor x, Tensor? atten_mask, "
          "Tensor relative_pos_bias, float scale_value=1.0, int inner_precision_mode=0) -> Tensor",
      .doc = "`softmax(scale_value·x + atten_mask + relative_pos_bias)`, as in Swin Transformer.",
      .formula = softmax_with_position_bias,
  });
  define({
      .schema =
          "npu_ffn(Tensor x, Tensor weight1, Tensor weight2, str activation, *, "
          "int[]? expert_tokens=None, int[]? expert_tokens_index=None, Tensor? bias1=None, "
          "Tensor? bias2=None, Tensor? scale=None, Tensor? offset=None, Tensor? deq_scale1=None, "
          "Tensor? deq_scale2=None, Tensor? antiquant_scale1=None, Tensor? antiquant_scale2=None, "
          "Tensor? antiquant_offset1=None, Tensor? antiquant_offset2=None, "
          "int? inner_precise=None, ScalarType? output_dtype=None) -> Tensor",
      .doc = "Two products with an activation between them, for one expert or several. The weights "
             "may "
             "be int8, and `x` may not.",
      .formula = feed_forward,
  });
  define({
      .schema = "npu_prefetch(Tensor self, Tensor? dependency, int max_size, int offset=0) -> ()",
      .doc = "Loads a tensor into the card's cache, which changes nothing here.",
      .formula = prefetch,
  });
  define({
      .schema = "npu_fused_matmul(Tensor x1, Tensor x2, *, Tensor? bias=None, Tensor? x3=None, "
                "str fused_op_type='') -> Tensor",
      .doc = "`x1 @ x2 + bias`, then an activation, or a sum or product with `x3`.",
      .chips = only_950(),
      .formula = fused_matmul,
  });
  define({
      .schema = "npu_dropout_with_add_softmax(Tensor self, Tensor x1, Scalar alpha, float prob, "
                "int dim) -> (Tensor, Tensor, Tensor)",
      .doc = "The bits of a dropout mask, the softmax of `alpha * self + x1`, and its dropout.",
      .formula = dropout_of_softmax,
  });
}

const Registration kLayerFormulas(define_layer_formulas);

}  // namespace
}  // namespace foothill::vendor_ops
