// Sources: Ascend/op-plugin, docs/zh/custom_APIs and op_plugin/ops/opapi.

#include <ATen/ops/maximum.h>

#include "vendor_ops/framework/formula.h"

namespace foothill::vendor_ops {
namespace {

/// The first version of the decoding kernel of `npu_fused_infer_attention_score`.
Stack attend_one_token(const Arguments& args) {
  check_halves(args, "query");
  not_implemented_with(args, {"padding_mask"});
  return {call_op("npu_fused_infer_attention_score", args,
                  {{"scale", args["scale_value"]},
                   {"actual_seq_lengths", c10::IValue()},
                   {"actual_seq_lengths_kv", args["actual_seq_lengths"]}})
              .front()};
}

Stack merge_two_attentions(const Arguments& args) {
  const bool is_packed = args["input_layout"].toStringView() == "TND";
  require(args, is_packed || args["input_layout"].toStringView() == "SBH",
          "input_layout should be SBH or TND");
  not_implemented_if(args, is_packed && args["input_softmax_layout"].toStringView() != "TND",
                     "input_layout TND without input_softmax_layout TND");
  const at::Tensor peak =
      at::maximum(args.tensor("prev_softmax_max"), args.tensor("cur_softmax_max")).detach();
  const auto mass = [&](const char* maximum, const char* sum) {
    return args.tensor(sum).mul(args.tensor(maximum).sub(peak).exp()).detach();
  };
  const at::Tensor before = mass("prev_softmax_max", "prev_softmax_sum");
  const at::Tensor total = before.add(mass("cur_softmax_max", "cur_softmax_sum"));
  at::Tensor share = before.div(total).narrow(-1, 0, 1);  // The last axis repeats one value.
  const at::Tensor current = upcast(args.tensor("cur_attn_out")).detach();
  if (!is_packed) {  // From [B, N, S, 1] to [S, B, N·D].
    const c10::SymInt width = current.sym_size(2) / share.sym_size(1);
    share = share.permute({2, 0, 1, 3}).expand_symint({-1, -1, -1, width}).flatten(2);
  }
  const at::Tensor merged = current.lerp(upcast(args.tensor("prev_attn_out")).detach(), share);
  return {like(args, "prev_attn_out", merged), peak, total};
}

void define_attention_formulas() {
  define({
      .schema = "npu_incre_flash_attention(Tensor query, Tensor key, Tensor value, *, "
                "Tensor? padding_mask=None, Tensor? atten_mask=None, Tensor? pse_shift=None, "
                "SymInt[]? actual_seq_lengths=None, Tensor? antiquant_scale=None, "
                "Tensor? antiquant_offset=None, Tensor? block_table=None, "
                "Tensor? dequant_scale1=None, Tensor? quant_scale1=None, "
                "Tensor? dequant_scale2=None, Tensor? quant_scale2=None, "
                "Tensor? quant_offset2=None, Tensor? kv_padding_size=None, int num_heads=1, "
                "float scale_value=1.0, str input_layout='BSH', int num_key_value_heads=0, "
                "int block_size=0, int inner_precise=1) -> Tensor",
      .doc = "Attention for one new token of each request. The lengths are those of the keys.",
      .formula = attend_one_token,
  });
  define({
      .schema = "npu_ring_attention_update(Tensor prev_attn_out, Tensor prev_softmax_max, "
                "Tensor prev_softmax_sum, Tensor cur_attn_out, Tensor cur_softmax_max, "
                "Tensor cur_softmax_sum, *, Tensor? actual_seq_qlen=None, str input_layout='SBH', "
                "str input_softmax_layout='') -> (Tensor, Tensor, Tensor)",
      .doc = "The output, maximum and sum of attention over two sets of keys, from those of each.",
      .formula = merge_two_attentions,
  });
}

const Registration kAttentionFormulas(define_attention_formulas);

}  // namespace
}  // namespace foothill::vendor_ops
