// Sources: those of fused_infer_call.cpp, and the errors in hicann/ops-transformer,
// attention/prompt_flash_attention/op_host and attention/incre_flash_attention/op_host.

#include <c10/util/accumulate.h>

#include <algorithm>

#include "runtime/findings/hazards.h"
#include "vendor_ops/framework/checks.h"
#include "vendor_ops/inference/fused_infer_call.h"
#include "vendor_ops/quant/quantization.h"

namespace foothill::vendor_ops {
namespace {

void validate_infer_dtypes(const Arguments& args, const InferAttention& call) {
  not_implemented_with(
      args, {"dequant_scale1", "deq_scale1", "quant_scale1", "dequant_scale2", "deq_scale2",
             "dequant_scale_query", "quant_scale_p", "query_dtype", "key_dtype", "value_dtype",
             "out_dtype", "key_rope_antiquant_scale", "dequant_scale_key_rope"});
  const at::ScalarType dtype = call.query.scalar_type();
  not_implemented_if(args, call.query.element_size() == 1, "an 8-bit query");
  not_implemented_if(args, args.tensor("key").scalar_type() == at::kInt, "int4 keys and values");
  check_halves(args, "query");
  require_dtype(args, "key", {call.key.scale.defined() ? at::kChar : dtype});
  require_dtype(args, "value", {call.value.scale.defined() ? at::kChar : dtype});
  if (call.query_rope.defined()) {
    limit_dtype(args, "query_rope", {dtype});
    limit_dtype(args, "key_rope", {dtype});
  }
  limit_dtype(args, "atten_mask", {at::kBool, at::kChar, at::kByte});
  limit_dtype(args, "pse_shift", {dtype});
}

void validate_infer_masks(const Arguments& args, const InferAttention& call) {
  const std::int64_t mode = args.integer("sparse_mode");
  const at::Tensor mask = args.tensor("atten_mask");
  if (mode == 0 || std::ranges::all_of(call.requests, [](const Request& request) {
        return request.queries <= 1;
      })) {
    return;
  }
  limit(args, mask.defined(), "attenMask should not be null when sparse_mode is ", mode, ".");
  constexpr std::int64_t kSide = 2048;
  limit(args,
        mode == 1 || !mask.defined() || (mask.numel() == kSide * kSide && mask.size(-1) == kSide),
        "attenMask shape must be (2048, 2048) or (1, 2048, 2048) or (1, 1, 2048, 2048) when sparse "
        "mode = ",
        mode, ", but got ", mask.defined() ? mask.sizes() : c10::IntArrayRef());
}

/// The decoding kernel takes these masks, and has then given wrong values.
void warn_of_misread_masks(const Arguments& args, const InferAttention& call) {
  constexpr std::int64_t kMaskedKeys = 512;
  if (args.integer("sparse_mode") != 0 || call.query.size(1) != 1) {
    return;
  }
  const at::Tensor mask = args.tensor("atten_mask");
  const bool is_long = mask.defined() && mask.dim() == 4 && mask.size(-1) > kMaskedKeys &&
                       mask.numel() == mask.size(-1);
  if (is_long || (call.bias.defined() && call.bias.size(1) == 1 && call.query.size(2) > 1)) {
    runtime::hazards::warn(
        args.op(),
        "With a paged cache, a card has ignored an atten_mask [1, 1, 1, S] past "
        "key 512, and misread a pse_shift [1, 1, 1, S] (vllm-project/vllm-ascend#15503). Pass a "
        "pse_shift with a row for "
        "each head, or the real lengths.",
        runtime::interpreter().current_site());
  }
}

void validate_infer_paging(const Arguments& args, const InferAttention& call) {
  warn_of_misread_masks(args, call);
  const std::int64_t block_size = args.integer("block_size");
  check_indices(args, "block_table", at::kInt);
  for (const TokenSource* source : {&call.key, &call.value, &call.key_rope}) {
    require(args, !source->defined() || source->paged.block_size() == block_size, "block_size is ",
            block_size,
            ", so a cache should be [blocks, block_size, heads * width] or [blocks, heads, "
            "block_size, width], but key has shape ",
            args.tensor("key").sizes(), " and value ", args.tensor("value").sizes());
  }
  const std::int64_t multiple = call.key.scale.defined() ? 32 : 16;
  limit(args, block_size % multiple == 0 && block_size <= 1024, "blocksize[", block_size,
        "] should be ", multiple, " aligned, and at most 1024.");
}

void validate_infer_lengths(const Arguments& args, const InferLayout& layout,
                            const InferAttention& call) {
  if (!layout.is_packed() || call.requests.empty()) {
    return;
  }
  const Request& last = call.requests.back();
  limit(args, last.first_query + last.queries == call.query.size(1), "When layout is ",
        layout.input, ", queryT(", call.query.size(1),
        ") must be equal to the last element of actualSequenceLengthQ(",
        last.first_query + last.queries, ")");
  if (call.key.dense.defined()) {
    limit(args, last.first_key + last.keys == call.key.dense.size(1), "When layout is ",
          layout.input, " and PA not enabled, keyT(", call.key.dense.size(1),
          ") must be equal to the last element of actualSeqenceLengthKV(",
          last.first_key + last.keys, ")");
  }
}

void validate_fused_infer(Arguments& args) {
  not_implemented_with(args, {"query_padding_size", "kv_padding_size", "padding_mask",
                              "key_shared_prefix", "value_shared_prefix"});
  not_implemented_if(args, args.integer("sparse_mode") == 9, "sparse_mode 9");
  require_one_of(args, "sparse_mode", {0, 1, 2, 3, 4});
  const InferAttention call = fused_infer_call(args);
  validate_attention_parts(args, call);
  validate_infer_dtypes(args, call);
  validate_infer_masks(args, call);
  validate_infer_lengths(args, InferLayout(args), call);
  if (call.block_table.defined()) {
    validate_infer_paging(args, call);
  }
  if (call.sinks.defined()) {
    require_shape(args, "learnable_sink", {call.query.size(2)});
  }
  limit(args, call.query.size(3) <= 512, "the width of a head should be at most 512, but got ",
        call.query.size(3));
  limit_fused_infer(args, call);
}

/// The output and the lse, with their axes in the order of the layout.
Tensors fused_infer_attention(const Arguments& args) {
  const InferLayout layout(args);
  const InferAttention call = fused_infer_call(args);
  auto [output, lse] = attend(args, call);
  if (const at::Tensor scale = tensor_among(args, {"quant_scale2", "quant_scale_out"});
      scale.defined()) {
    const auto by_channel = [&](const at::Tensor& factor) {
      return factor.reshape({factor.numel() == 1 ? 1 : output.size(2), -1});
    };
    output.mul_(by_channel(scale));
    if (const at::Tensor offset = tensor_among(args, {"quant_offset2", "quant_offset_out"});
        offset.defined()) {
      output.add_(by_channel(offset));
    }
    output = kInt8Target.round(output);
  }
  return {in_axis_order(output, layout.output),
          call.wants_lse ? in_axis_order(lse, layout.is_packed() ? "TND" : "BNSD")
                         : output.new_empty({0})};
}

void validate_fused_infer_out(Arguments& args) {
  const Shapes shapes = fused_infer_shapes(args);
  validate_fused_infer(args);
  const Tensors out = args.tensors("out");
  for (std::size_t index = 0; index < out.size(); ++index) {
    const c10::IntArrayRef sizes = C10_AS_INTARRAYREF_SLOW(shapes[index].sizes);
    if (index == 0 || sizes.size() > 1) {  // An lse that is not asked for may be any tensor.
      require(args,
              out[index].numel() == c10::multiply_integers(sizes) &&
                  out[index].scalar_type() == shapes[index].dtype,
              "out[", index, "] should have shape ", sizes, " and dtype ", shapes[index].dtype,
              ", but has ", out[index].sizes(), " and ", out[index].scalar_type());
    }
  }
}

Tensors fused_infer_attention_out(const Arguments& args) {
  const Tensors results = fused_infer_attention(args);
  const Tensors out = args.tensors("out");
  copy_result(results[0], out[0]);
  if (results[1].numel() > 0) {
    copy_result(results[1], out[1]);
  }
  return {};
}

// NOLINTBEGIN(readability-redundant-parentheses): it misreads reference template parameters.
template <const std::string_view& Op, TokenSource InferAttention::* Source>
rules::Selection fused_infer_blocks(c10::ArrayRef<c10::IValue> values) {
  const Arguments args = arguments_of(Op, values);
  if (args["block_table"].isNone()) {
    return {};
  }
  const InferAttention call = fused_infer_call(args);
  return attended_blocks(call, call.*Source);
}

template <const std::string_view& Op>
rules::Op fused_infer_accesses() {
  return rules::Op()
      .indexes("key", fused_infer_blocks<Op, &InferAttention::key>)
      .indexes("value", fused_infer_blocks<Op, &InferAttention::value>)
      .indexes("key_rope", fused_infer_blocks<Op, &InferAttention::key_rope>);
}
// NOLINTEND(readability-redundant-parentheses)

Stack empty_fused_infer_results(const Arguments& args) {
  Stack results;
  for (const Shape& shape : fused_infer_shapes(args)) {
    results.emplace_back(args.tensor("query").new_empty_symint(shape.sizes, shape.dtype));
  }
  return results;
}

/// Defines an op, its `.out` overload, and the two ops that allocate what that overload takes.
void define_fused_infer_forms(std::string_view name, std::string_view options,
                              std::string_view output_options, const std::string& doc,
                              rules::Op accesses) {
  const std::string arguments = c10::str("(Tensor query, Tensor key, Tensor value, *, ", options);
  define({
      .schema = c10::str(name, arguments, ") -> (Tensor, Tensor)"),
      .doc = doc,
      .chips = a2_and_later(),
      .infer = fused_infer_shapes,
      .validate = validate_fused_infer,
      .compute = fused_infer_attention,
      .accesses = accesses,
  });
  define({
      .schema = c10::str(name, ".out", arguments,
                         ", Tensor? workspace=None, Tensor(a!)[] out) -> (Tensor, Tensor)"),
      .chips = a2_and_later(),
      .validate = validate_fused_infer_out,
      .compute = fused_infer_attention_out,
      .accesses = accesses.touches("workspace", rules::Extent::kNone),
  });
  define({
      .schema = c10::str("_", name, "_get_max_workspace", arguments, ") -> Tensor"),
      .doc = c10::str("A `workspace` for `", name, ".out`."),
      .composite = [](const Arguments& args) -> Stack {
        fused_infer_shapes(args);
        return {placeholder_workspace(args.tensor("query"), args.tensor("query").scalar_type())};
      },
  });
  define({
      .schema = c10::str("_", name, "_infer_output(Tensor query, Tensor value, *, ", output_options,
                         ") -> (Tensor, Tensor)"),
      .doc = c10::str("Two uninitialised tensors for the `out` of `", name, ".out`."),
      .composite = empty_fused_infer_results,
  });
}

constexpr std::string_view kFusedInfer = "npu_fused_infer_attention_score";
constexpr std::string_view kFusedInferV2 = "npu_fused_infer_attention_score_v2";

void define_fused_infer_attention() {
  define_fused_infer_forms(
      kFusedInfer,
      "Tensor? pse_shift=None, Tensor? atten_mask=None, SymInt[]? actual_seq_lengths=None, "
      "SymInt[]? actual_seq_lengths_kv=None, Tensor? dequant_scale1=None, "
      "Tensor? quant_scale1=None, Tensor? dequant_scale2=None, Tensor? quant_scale2=None, "
      "Tensor? quant_offset2=None, Tensor? antiquant_scale=None, Tensor? antiquant_offset=None, "
      "Tensor? key_antiquant_scale=None, Tensor? key_antiquant_offset=None, "
      "Tensor? value_antiquant_scale=None, Tensor? value_antiquant_offset=None, "
      "Tensor? block_table=None, Tensor? query_padding_size=None, Tensor? kv_padding_size=None, "
      "Tensor? key_shared_prefix=None, Tensor? value_shared_prefix=None, "
      "SymInt[]? actual_shared_prefix_len=None, Tensor? query_rope=None, Tensor? key_rope=None, "
      "Tensor? key_rope_antiquant_scale=None, int num_heads=1, float scale=1.0, "
      "int pre_tokens=2147483647, int next_tokens=2147483647, str input_layout='BSH', "
      "int num_key_value_heads=0, int sparse_mode=0, int inner_precise=0, int block_size=0, "
      "int antiquant_mode=0, int key_antiquant_mode=0, int value_antiquant_mode=0, "
      "bool softmax_lse_flag=False",
      "str input_layout='BSH', Tensor? quant_scale2=None, Tensor? block_table=None, "
      "int num_heads=1, int num_key_value_heads=0, bool softmax_lse_flag=False, "
      "Tensor? query_rope=None",
      "Attention for inference, over dense, packed or paged keys, and the log of its softmax's "
      "denominator.",
      fused_infer_accesses<kFusedInfer>());
  define_fused_infer_forms(
      kFusedInferV2,
      "Tensor? query_rope=None, Tensor? key_rope=None, Tensor? pse_shift=None, "
      "Tensor? atten_mask=None, SymInt[]? actual_seq_qlen=None, SymInt[]? actual_seq_kvlen=None, "
      "Tensor? block_table=None, Tensor? dequant_scale_query=None, "
      "Tensor? dequant_scale_key=None, Tensor? dequant_offset_key=None, "
      "Tensor? dequant_scale_value=None, Tensor? dequant_offset_value=None, "
      "Tensor? dequant_scale_key_rope=None, Tensor? quant_scale_out=None, "
      "Tensor? quant_offset_out=None, Tensor? quant_scale_p=None, Tensor? learnable_sink=None, "
      "int num_query_heads=1, int num_key_value_heads=0, float softmax_scale=1.0, "
      "int pre_tokens=2147483647, int next_tokens=2147483647, str input_layout='BSH', "
      "int sparse_mode=0, int block_size=0, int query_quant_mode=0, int key_quant_mode=0, "
      "int value_quant_mode=0, int inner_precise=0, bool return_softmax_lse=False, "
      "int? query_dtype=None, int? key_dtype=None, int? value_dtype=None, "
      "int? query_rope_dtype=None, int? key_rope_dtype=None, int? key_shared_prefix_dtype=None, "
      "int? value_shared_prefix_dtype=None, int? dequant_scale_query_dtype=None, "
      "int? dequant_scale_key_dtype=None, int? dequant_scale_value_dtype=None, "
      "int? dequant_scale_key_rope_dtype=None, int? out_dtype=None",
      "int? query_dtype=None, int? value_dtype=None, str input_layout='BSH', "
      "Tensor? quant_scale_out=None, Tensor? block_table=None, int num_query_heads=1, "
      "int num_key_value_heads=0, bool return_softmax_lse=False, Tensor? query_rope=None, "
      "int? out_dtype=None",
      "As `npu_fused_infer_attention_score`, with other names for the arguments, and with "
      "attention sinks.",
      fused_infer_accesses<kFusedInferV2>());
  define({
      .schema = "npu_prompt_flash_attention(Tensor query, Tensor key, Tensor value, *, "
                "Tensor? padding_mask=None, Tensor? atten_mask=None, Tensor? pse_shift=None, "
                "int[]? actual_seq_lengths=None, Tensor? deq_scale1=None, "
                "Tensor? quant_scale1=None, Tensor? deq_scale2=None, Tensor? quant_scale2=None, "
                "Tensor? quant_offset2=None, int num_heads=1, float scale_value=1.0, "
                "int pre_tokens=2147483647, int next_tokens=0, str input_layout='BSH', "
                "int num_key_value_heads=0, int[]? actual_seq_lengths_kv=None, "
                "int sparse_mode=0) -> Tensor",
      .doc = "Attention for inference, over dense keys.",
      .chips = a2_and_later_or_310p(),
      .infer = [](const Arguments& args) -> Shapes { return {fused_infer_shapes(args)[0]}; },
      .validate = validate_fused_infer,
      .compute = [](const Arguments& args) -> Tensors { return {fused_infer_attention(args)[0]}; },
  });
}

const Registration kFusedInferAttention(define_fused_infer_attention);

}  // namespace
}  // namespace foothill::vendor_ops
