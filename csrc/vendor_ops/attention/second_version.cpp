// The second version of fused attention, in terms of the first. It adds a rotary part to query and
// key. Source: Ascend/op-plugin, op_plugin/ops/opapi/FlashAttentionV2KernelNpuOpApi.cpp.

#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"

namespace foothill::vendor_ops {
namespace {

Stack call_first_version(std::string_view op, const Arguments& args) {
  not_implemented_with(args, {"query_rope", "key_rope", "q_start_idx", "kv_start_idx"});
  not_implemented_if(args, args.integer("pse_type") != 1 && args.tensor("pse").defined(),
                     "pse_type");
  return call_op(op, args,
                 {{"pre_tockens", args["pre_tokens"]}, {"next_tockens", args["next_tokens"]}});
}

void define_attention_v2() {
  const char* const masks =
      "Tensor? pse=None, Tensor? padding_mask=None, Tensor? atten_mask=None, ";
  const char* const rotary = "Tensor? query_rope=None, Tensor? key_rope=None, ";
  const char* const window =
      "float keep_prob=1., int pre_tokens=2147483647, int next_tokens=2147483647, int "
      "inner_precise=0, ";
  const char* const rest =
      "int[]? prefix=None, int[]? actual_seq_qlen=None, int[]? actual_seq_kvlen=None, "
      "int sparse_mode=0, bool gen_mask_parallel=True, bool sync=False, int pse_type=1, "
      "int[]? q_start_idx=None, int[]? kv_start_idx=None, str softmax_layout=\"\", Tensor? "
      "sink=None";
  define({
      .schema =
          c10::str("npu_fusion_attention_v2(Tensor query, Tensor key, Tensor value, int head_num, "
                   "str input_layout, *, ",
                   masks, rotary, "float scale=1., ", window, rest,
                   ", Tensor? dropout_mask=None, int seed=0, int offset=0) "
                   "-> (Tensor, Tensor, Tensor, Tensor, int, int, int)"),
      .doc = "`npu_fusion_attention`. Its own further arguments are not implemented.",
      .composite =
          [](const Arguments& args) { return call_first_version("npu_fusion_attention", args); },
  });
  define({
      .schema = c10::str(
          "npu_fusion_attention_grad_v2(Tensor query, Tensor key, Tensor value, Tensor dy, "
          "int head_num, str input_layout, *, ",
          masks,
          "Tensor? softmax_max=None, Tensor? softmax_sum=None, Tensor? softmax_in=None, "
          "Tensor? attention_in=None, ",
          rotary, "float scale_value=1., ", window, "int seed=0, int offset=0, int numels=0, ",
          rest, ") -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)"),
      .doc = "The gradients of `npu_fusion_attention_v2`.",
      .composite =
          [](const Arguments& args) {
            Stack gradients = call_first_version("npu_fusion_attention_grad", args);
            gradients.insert(gradients.end() - 1, 2, args.tensor("query").new_empty({0}));
            return gradients;
          },
  });
}

const Registration kAttentionV2(define_attention_v2);

}  // namespace
}  // namespace foothill::vendor_ops
