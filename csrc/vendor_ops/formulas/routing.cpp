// The first versions of the ops that route tokens to experts.
// Source: Ascend/op-plugin, docs/zh/custom_APIs.

#include <ATen/ops/arange.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/searchsorted.h>

#include "vendor_ops/framework/formula.h"

namespace foothill::vendor_ops {
namespace {

Stack ends_of_experts(const Arguments& args) {
  const at::Tensor sorted = args.tensor("sorted_expert_for_source_row");
  require_rank(args, "sorted_expert_for_source_row", 1);
  check_indices(args, "sorted_expert_for_source_row", at::kInt);
  return {at::searchsorted(sorted.contiguous(),
                           at::arange(args.integer("num_expert"), sorted.options()),
                           /*out_int32=*/true, /*right=*/true)};
}

Stack sort_rows_by_expert(const Arguments& args) {
  const at::Tensor x = args.tensor("x").detach();
  require_rank(args, "x", 2);
  require_rank(args, "expert_idx", 2);
  const auto [experts, order] =
      args.tensor("expert_idx").flatten().sort(/*stable=*/true, 0, /*descending=*/false);
  const at::Tensor sources = args.tensor("row_idx").flatten().gather(0, order).to(at::kLong);
  const at::Tensor places =
      at::empty_like(experts).scatter_(0, sources, at::arange(sources.size(0), experts.options()));
  const std::int64_t kept =
      std::min(args.integer("active_num"), x.size(0)) * args.tensor("expert_idx").size(1);
  return {
      x.index_select(0, sources.narrow(0, 0, kept).remainder(std::max<std::int64_t>(x.size(0), 1))),
      places, experts};
}

Stack top_k_and_softmax(const Arguments& args) {
  const at::Tensor x = upcast(args.tensor("x")).detach();
  const std::int64_t count = args.integer("k");
  require(args, (x.dim() == 2 || x.dim() == 3) && count > 0 && count <= x.size(-1),
          "x should be 2D or 3D, and k from 1 to its last size");
  require_one_of(args, "renorm", {0, 1});
  const bool softmax_is_last = args.integer("renorm") == 1;
  const at::Tensor scores = softmax_is_last ? x : x.softmax(-1);
  const auto [sorted, order] = scores.sort(/*stable=*/true, -1, /*descending=*/true);
  const at::Tensor best = sorted.narrow(-1, 0, count);
  at::Tensor experts = order.narrow(-1, 0, count).to(at::kInt);
  if (const at::Tensor finished = args.tensor("finished"); finished.defined()) {
    experts = experts.masked_fill(finished.unsqueeze(-1), x.size(-1));
  }
  return {like(args, "x", softmax_is_last ? best.softmax(-1) : best).contiguous(),
          experts.contiguous(),
          !softmax_is_last && args.flag("output_softmax") ? scores : x.new_empty({0})};
}

Stack quantize_groups(const Arguments& args) {
  const at::Tensor x = upcast(args.tensor("x")).detach();
  const at::Tensor ends = args.tensor("group_index");
  require_rank(args, "x", 2);
  const auto dtype = args["dst_dtype"].toOptional<at::ScalarType>().value_or(at::kChar);
  not_implemented_if(args, dtype != at::kChar && dtype != at::kQInt8,
                     "a dst_dtype other than int8");
  const at::Tensor groups =
      at::searchsorted(ends.contiguous(), at::arange(x.size(0), ends.options()),
                       /*out_int32=*/false, /*right=*/true);
  const at::Tensor scaled = x.mul(args.tensor("scale").index_select(0, groups));
  const at::Tensor offset = args.tensor("offset");
  return {(offset.defined() ? scaled.add(offset) : scaled).round().clamp(-128, 127).to(at::kChar)};
}

Stack combine_experts_rows(const Arguments& args) {
  require_one_of(args, "drop_pad_mode", {0, 1, 2, 3});
  require_rank(args, "expanded_src_to_dst_row", 1);
  const at::Tensor scales = args.tensor("scales");
  const c10::SymInt count = scales.defined() ? scales.sym_size(1) : c10::SymInt(args.integer("k"));
  // Where each token's rows are, or -1. Modes 0 and 1 list all tokens' first rows first.
  at::Tensor places = args.tensor("expanded_src_to_dst_row").to(at::kLong);
  const c10::SymInt tokens = places.sym_size(0) / count;
  places = args.integer("drop_pad_mode") < 2 ? places.view_symint({count, tokens}).t()
                                             : places.view_symint({tokens, count});
  const at::Tensor all = upcast(args.tensor("expanded_permuted_rows")).flatten(0, -2);
  at::Tensor rows = all.index({places.clamp_min(0)}).masked_fill(places.lt(0).unsqueeze(2), 0);
  if (const at::Tensor bias = args.tensor("bias"); bias.defined()) {
    const at::Tensor experts = args.tensor("export_for_source_row");
    require(args, experts.defined(), "a bias needs export_for_source_row");
    rows = rows.add(upcast(bias).index({experts.to(at::kLong).reshape_as(places)}));
  }
  at::Tensor sum = (scales.defined() ? rows.mul(scales.unsqueeze(2)) : rows).sum(1);
  for (const char* name : {"skip1", "skip2"}) {
    sum = args[name].isNone() ? sum : sum.add(args.tensor(name));
  }
  return {like(args, "expanded_permuted_rows", sum.detach())};
}

void define_routing_formulas() {
  define({
      .schema = "npu_moe_finalize_routing(Tensor expanded_permuted_rows, Tensor? skip1, "
                "Tensor? skip2, Tensor? bias, Tensor? scales, Tensor expanded_src_to_dst_row, "
                "Tensor? export_for_source_row, int? drop_pad_mode=0, int? k=1) -> Tensor",
      .doc = "For each token, `skip1 + skip2 + Σ scale·(row + bias)` over its experts.",
      .formula = combine_experts_rows,
  });
  define({
      .schema = "npu_moe_compute_expert_tokens(Tensor sorted_expert_for_source_row, int "
                "num_expert) -> Tensor",
      .doc = "Where each expert's rows end.",
      .formula = ends_of_experts,
  });
  define({
      .schema = "npu_moe_init_routing(Tensor x, Tensor row_idx, Tensor expert_idx, int active_num) "
                "-> (Tensor, Tensor, Tensor)",
      .doc = "The rows sorted by expert, the place of each among them, and the sorted experts.",
      .formula = sort_rows_by_expert,
  });
  define({
      .schema = "npu_moe_gating_top_k_softmax_v2(Tensor x, *, int k=1, Tensor? finished=None, "
                "int? renorm=0, bool? output_softmax=False) -> (Tensor, Tensor, Tensor)",
      .doc = "The weights and numbers of the best `k` experts. With `renorm`, the softmax is of "
             "those alone.",
      .formula = top_k_and_softmax,
  });
  define({
      .schema =
          "npu_group_quant(Tensor x, Tensor scale, Tensor group_index, *, Tensor? offset=None, "
          "ScalarType? dst_dtype=None) -> Tensor",
      .doc = "`round(x·scale + offset)` in int8, with a row of `scale` for each group of rows.",
      .formula = quantize_groups,
  });
}

const Registration kRoutingFormulas(define_routing_formulas);

}  // namespace
}  // namespace foothill::vendor_ops
