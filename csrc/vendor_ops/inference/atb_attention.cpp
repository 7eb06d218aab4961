// The attention ops of the vendor's ATB library, which all write into `out`.
// Sources: Ascend/op-plugin, op_plugin/ops/atb/PagedAttention*.cpp and SelfAttention*.cpp, and the
// formulas in test/test_custom_ops/test_atb_*.py.

#include <algorithm>

#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"
#include "vendor_ops/inference/attend.h"

namespace foothill::vendor_ops {
namespace {

/// Packed tokens, `[tokens, heads, width]` or `[tokens, heads * width]`, as a batch of one.
at::Tensor packed_heads(const Arguments& args, std::string_view name, std::int64_t heads) {
  const at::Tensor tensor = args.tensor(name);
  require(args, heads > 0, "the number of heads should be positive, but got ", heads);
  if (tensor.dim() == 2 && tensor.size(1) % heads == 0) {
    return tensor.unflatten(1, {heads, tensor.size(1) / heads}).unsqueeze(0);
  }
  require(args, tensor.dim() == 3 && tensor.size(1) == heads, name, " should be [tokens, ", heads,
          " heads, width], but its shape is ", tensor.sizes());
  return tensor.unsqueeze(0);
}

bool is_paged_call(const Arguments& args) {
  return args.find("block_table") != nullptr;
}

/// Everything but the requests and the mask, which need values.
InferAttention atb_operands(const Arguments& args) {
  const std::int64_t heads = args.integer("num_heads");
  InferAttention call;
  call.key_heads = args.integer("num_kv_heads") == 0 ? heads : args.integer("num_kv_heads");
  call.query = packed_heads(args, "query", heads);
  call.scale = args.number("scale_value");
  if (is_paged_call(args)) {
    const std::int64_t value_width = packed_heads(args, "out", heads).size(3);
    call.block_table = args.tensor("block_table");
    call.key.paged =
        PagedCache::for_tokens_like(args, "key_cache", {call.key_heads, call.query.size(3)});
    call.value.paged =
        PagedCache::for_tokens_like(args, "value_cache", {call.key_heads, value_width});
    require(args, call.value.paged.token_numel() == call.key_heads * value_width,
            "value_cache of shape ", args.tensor("value_cache").sizes(), " does not have ",
            call.key_heads, " heads of the width of out, ", value_width);
  } else {
    call.key.dense = packed_heads(args, "key", call.key_heads);
    call.value.dense = packed_heads(args, "value", call.key_heads);
  }
  return call;
}

void read_atb_requests(const Arguments& args, InferAttention& call) {
  const bool is_paged = is_paged_call(args);
  const std::vector<std::int64_t> keys = args.integers(is_paged ? "context_lens" : "seq_len");
  const std::vector<std::int64_t> queries = args.find("seq_len") != nullptr
                                                ? args.integers("seq_len")
                                                : std::vector<std::int64_t>(call.query.size(1), 1);
  require(args, keys.size() >= queries.size(), "context_lens should have a length for each of the ",
          queries.size(), " requests, but has ", keys.size());
  std::int64_t first = 0;
  for (std::size_t index = 0; index < queries.size(); ++index) {
    call.requests.push_back({.first_query = first,
                             .queries = queries[index],
                             .first_key = is_paged ? 0 : first,
                             .keys = keys[index]});
    first += queries[index];
  }
}

void read_atb_mask(const Arguments& args, InferAttention& call) {
  if (args.find("mask") == nullptr) {
    return;
  }
  if (args.find("mask_type") != nullptr) {  // The mask is only a template of a triangle.
    call.window = kCausalWindow;
    return;
  }
  at::Tensor mask = args.tensor("mask");
  require(args, 2 <= mask.dim() && mask.dim() <= 4,
          "mask should have 2, 3 or 4 dimensions, but its shape is ", mask.sizes());
  constexpr std::int64_t kNzWidth = 16;
  if (mask.dim() == 4 && mask.size(3) == kNzWidth && runs_on({&chip::k310P})) {
    mask = mask.transpose(1, 2).flatten(2);  // From [batch, keys / 16, queries, 16].
  }
  while (mask.dim() < 4) {
    mask = mask.unsqueeze(mask.dim() - 2);
  }
  call.has_packed_masks = is_paged_call(args);
  // In bfloat16, self-attention takes 1 for a hidden key, and not a large negative number.
  const bool marks = !is_paged_call(args) && mask.scalar_type() == at::kBFloat16;
  (marks ? call.excluded : call.bias) = std::move(mask);
}

/// Source: hicann/ascend-transformer-boost, src/ops/ops_infer/paged_attention/
/// paged_attention_operation.cpp. A card only says that the op's setup failed, and logs these
/// words.
void limit_atb_caches(const Arguments& args, const InferAttention& call) {
  if (runs_on(only_950())) {
    return;
  }
  constexpr std::int64_t kSide = 128;
  const std::int64_t key_width = call.query.size(3);
  const std::int64_t value_width = head_width(call, call.value);
  const std::int64_t width = std::max(key_width, value_width);
  const std::int64_t block_size = call.key.paged.block_size();
  const bool is_chunked = args.find("seq_len") != nullptr;
  if (is_chunked || runs_on({&chip::k310P})) {
    limit(args, !is_chunked || key_width == value_width,
          "headSize of keyCache and valueCache should be same, but they are ", key_width, " and ",
          value_width);
    limit(args, key_width <= 256 && key_width * block_size <= kSide * kSide,
          "head_size of keyCache should be no greater than 256 and block_size * head_size should "
          "be no greater than 128 * 128, but head_size is ",
          key_width, " and block_size ", block_size);
    return;
  }
  limit(args, width <= 576,
        "head_size of keyCache and ValueCache should be no greater than 576, but got ", width);
  limit(args, width <= 256 || block_size <= kSide,
        "blockSize should be no greater than 128 if headSize > 256, but got ", block_size);
}

void validate_atb_attention(Arguments& args) {
  // ATB reads lengths on the host when the op is called, so a graph keeps those values.
  for (const std::string_view name : {"context_lens", "seq_len"}) {
    if (args.find(name) != nullptr) {
      require_rank(args, name, 1);
      check_indices(args, name, at::kInt);
      if (args.tensor(name).is_cpu()) {
        args.set(name, args.integers(name));
      }
    }
  }
  check_halves(args, "query");
  const at::ScalarType dtype = args.tensor("query").scalar_type();
  const bool is_paged = is_paged_call(args);
  require_dtype(args, is_paged ? "key_cache" : "key", {dtype});
  require_dtype(args, is_paged ? "value_cache" : "value", {dtype});
  require_dtype(args, "out", {dtype});
  if (args.find("mask_type") != nullptr) {
    require_one_of(args, "mask_type", {is_paged ? 5 : 3});
  }
  const InferAttention call = atb_operands(args);
  validate_attention_parts(args, call);
  const std::int64_t rows = call.query.size(1) * call.query.size(2);
  if (is_paged) {
    check_indices(args, "block_table", at::kInt);
    require(args, args.tensor("out").size(0) == call.query.size(1),
            "out should have as many tokens as query");
    limit_atb_caches(args, call);
  } else {
    require_numel(args, "out", {rows * call.value.dense.size(3)});
  }
}

Tensors atb_attention(const Arguments& args) {
  InferAttention call = atb_operands(args);
  read_atb_requests(args, call);
  read_atb_mask(args, call);
  validate_attention_parts(args, call);
  copy_result(attend(args, call).output, args.tensor("out"));
  return {};
}

// NOLINTBEGIN(readability-redundant-parentheses): it misreads reference template parameters.
template <const std::string_view& Op, TokenSource InferAttention::* Source>
rules::Selection atb_blocks(c10::ArrayRef<c10::IValue> values) {
  const Arguments args = arguments_of(Op, values);
  InferAttention call = atb_operands(args);
  read_atb_requests(args, call);
  return attended_blocks(call, call.*Source);
}

template <const std::string_view& Op>
rules::Op atb_accesses() {
  return rules::Op()
      .indexes("key_cache", atb_blocks<Op, &InferAttention::key>)
      .indexes("value_cache", atb_blocks<Op, &InferAttention::value>);
}
// NOLINTEND(readability-redundant-parentheses)

void define_atb_op(std::string_view name, std::string_view arguments, const char* doc,
                   const rules::OpRecord& accesses = {}) {
  define({
      .schema = c10::str(name, "(Tensor query, ", arguments, ") -> ()"),
      .doc = doc,
      .chips = a2_and_later_or_310p(),
      .validate = validate_atb_attention,
      .compute = atb_attention,
      .accesses = accesses,
  });
}

constexpr std::string_view kPagedAttention = "_npu_paged_attention";
constexpr std::string_view kSplitFuse = "_npu_paged_attention_splitfuse";
constexpr std::string_view kSplitFuseV2 = "_npu_paged_attention_splitfuse_v2";

void define_atb_attention() {
  const std::string decoding =
      "Tensor key_cache, Tensor value_cache, int num_kv_heads, int num_heads, float scale_value, "
      "Tensor block_table, Tensor context_lens, ";
  define_atb_op(kPagedAttention, decoding + "Tensor(a!) out, *, Tensor? workspace=None",
                "Attention of one query a request, over paged caches.",
                atb_accesses<kPagedAttention>().touches("workspace", rules::Extent::kNone));
  define({
      .schema =
          "_npu_paged_attention_get_workspace(Tensor query, " + decoding + "Tensor out) -> Tensor",
      .doc = "A `workspace` for `_npu_paged_attention`.",
      .composite = [](const Arguments& args) -> Stack {
        return {placeholder_workspace(args.tensor("query"), at::kByte)};
      },
  });

  const std::string chunked =
      "Tensor key_cache, Tensor value_cache, Tensor block_table, Tensor context_lens, Tensor mask, "
      "Tensor seq_len, int num_kv_heads, int num_heads, float scale_value, ";
  define_atb_op(kSplitFuse, chunked + "Tensor(a!) out",
                "Attention of `seq_len` queries a request, over paged caches. `mask` has a row for "
                "each query, and is added to the scores.",
                atb_accesses<kSplitFuse>());
  define_atb_op(kSplitFuseV2, chunked + "*, int? mask_type=5, Tensor(a!) out",
                "Causal attention of `seq_len` queries a request, over paged caches.",
                atb_accesses<kSplitFuseV2>());

  const std::string packed = "Tensor seq_len, float scale_value, int num_heads, int num_kv_heads, ";
  const std::string masked = "Tensor key, Tensor value, Tensor mask, " + packed;
  const std::string unmasked = "Tensor key, Tensor value, " + packed;
  define_atb_op("_npu_flash_attention", masked + "Tensor(a!) out",
                "Self-attention of packed requests. `mask` is added to the scores; in bfloat16 it "
                "hides a key where it is not zero.");
  define_atb_op("_npu_flash_attention_v3", masked + "*, int? mask_type=3, Tensor(a!) out",
                "Causal self-attention of packed requests.");
  define_atb_op("_npu_flash_attention_unpad", unmasked + "Tensor(a!) out",
                "Self-attention of packed requests, with no mask.");
  define_atb_op("_npu_flash_attention_unpad_v2", unmasked + "*, int? kernel_type=0, Tensor(a!) out",
                "As `_npu_flash_attention_unpad`. `kernel_type` has no effect.");
}

const Registration kAtbAttention(define_atb_attention);

}  // namespace
}  // namespace foothill::vendor_ops
