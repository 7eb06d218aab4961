// Attention in which a mask says which blocks of keys each block of queries sees.
// Sources: Ascend/op-plugin, op_plugin/ops/opapi/BlockSparseAttention*.cpp, and their tests.

#include <limits>
#include <numeric>

#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"

namespace foothill::vendor_ops {
namespace {

bool is_packed(const Arguments& args) {
  return args.text("q_input_layout") == "TND";
}

/// A view of one request's rows, as `[heads, rows, width]`.
at::Tensor request_of(const Arguments& args, const at::Tensor& tensor,
                      std::string_view lengths_name, std::int64_t request) {
  const std::vector<std::int64_t> lengths = args.integers(lengths_name);
  if (!is_packed(args)) {
    return lengths.empty() ? tensor[request] : tensor[request].narrow(1, 0, lengths[request]);
  }
  const std::int64_t first = std::reduce(lengths.begin(), lengths.begin() + request);
  return tensor.narrow(0, first, lengths[request]).transpose(0, 1);
}

/// One request, in float32, with a copy of the keys and values for each head of the queries.
struct Request {
  Request(const Arguments& args, std::int64_t index) : args(args), index(index) {
    query = upcast(queries(args.tensor("query")));
    copies = query.size(0) / args.tensor("key").size(1);
    key = upcast(keys(args.tensor("key"))).repeat_interleave(copies, 0);
    value = upcast(keys(args.tensor("value"))).repeat_interleave(copies, 0);
    std::vector<std::int64_t> block = args.integers("block_shape");
    block.resize(2, 128);
    const at::Tensor seen = args.tensor("block_sparse_mask")[index]
                                .repeat_interleave(block[0], 1)
                                .narrow(1, 0, query.size(1))
                                .repeat_interleave(block[1], 2)
                                .narrow(2, 0, key.size(1));
    const at::Tensor scores =
        query.bmm(key.mT())
            .mul_(args.number("scale_value"))
            .masked_fill_(seen.eq(0), -std::numeric_limits<float>::infinity());
    lse = scores.logsumexp(2, /*keepdim=*/true);
    weights = scores.sub_(lse).exp_().masked_fill_(seen.eq(0), 0);
  }

  at::Tensor queries(const at::Tensor& tensor) const {
    return request_of(args, tensor, "actual_seq_lengths", index);
  }
  at::Tensor keys(const at::Tensor& tensor) const {
    return request_of(args, tensor, "actual_seq_lengths_kv", index);
  }

  const Arguments& args;
  std::int64_t index;
  std::int64_t copies;
  at::Tensor query, key, value, weights, lse;
};

void validate_block_sparse(Arguments& args) {
  require_one_of(args, "q_input_layout", {"TND", "BNSD"});
  require_one_of(args, "kv_input_layout", {args.text("q_input_layout")});
  check_halves(args, "query");
  for (const std::string_view name : {"query", "key", "value"}) {
    require_rank(args, name, is_packed(args) ? 3 : 4);
    require(args, args.tensor(name).dtype() == args.tensor("query").dtype(),
            "query, key, value must have the same dtype");
  }
  require_shape(args, "value", args.tensor("key").sizes());
  const std::int64_t heads = args.tensor("key").size(1);
  require(args, heads > 0 && args.tensor("query").size(1) % heads == 0,
          "the heads of query should be a multiple of those of key");
  require_rank(args, "block_sparse_mask", 4);
  for (const std::string_view name : {"actual_seq_lengths", "actual_seq_lengths_kv"}) {
    const std::int64_t count = std::ssize(args.integers(name));
    require(args,
            count == args.tensor("block_sparse_mask").size(0) || (count == 0 && !is_packed(args)),
            name, " should have a length for each request of block_sparse_mask");
  }
}

/// Source: hicann/ops-transformer, attention/block_sparse_attention/op_host.
void validate_block_sparse_forward(Arguments& args) {
  validate_block_sparse(args);
  if (runs_on(only_950())) {
    return;
  }
  const at::Tensor query = args.tensor("query");
  const at::Tensor key = args.tensor("key");
  limit(args, query.size(-1) == 64 || query.size(-1) == 128,
        "The supported headDim so far is 64 or 128, but got ", query.size(-1), ".");
  limit(args, key.size(1) == args.integer("num_key_value_heads"),
        "Tensor key/value must have consistent headNum with each other and attr kvHeads, but key "
        "has ",
        key.size(1), " heads and num_key_value_heads is ", args.integer("num_key_value_heads"));
  limit(args, query.scalar_type() != at::kBFloat16 || args.integer("inner_precise") == 0,
        "when query dtype is bfloat16, only innerPrec = 0 is supported. Pass inner_precise=0.");
  const std::vector<std::int64_t> block = args.integers("block_shape");
  limit(args, block.size() < 2 || block[1] % 128 == 0,
        "BlockShape elem1 must be a multiple of 128, but block_shape is ", c10::IntArrayRef(block));
  const std::vector<std::int64_t> queries = args.integers("actual_seq_lengths");
  const std::vector<std::int64_t> keys = args.integers("actual_seq_lengths_kv");
  limit(args, queries.empty() == keys.empty(),
        "ActualSeqLengths & actualSeqLengthsKv must be either both provided, or neither provided.");
  limit(args,
        !is_packed(args) || (std::reduce(queries.begin(), queries.end()) == query.size(0) &&
                             std::reduce(keys.begin(), keys.end()) == key.size(0)),
        "TND format validation failed: the lengths, which are not cumulative, must add up to the ",
        query.size(0), " tokens of query and the ", key.size(0), " of key.");
}

Shapes infer_block_sparse(const Arguments& args) {
  const at::Tensor query = args.tensor("query");
  require(args, query.dim() >= 3, "query should have three or four dimensions");
  Shape lse(query.sym_sizes(), at::kFloat);
  lse.sizes.back() = 1;
  return {Shape(query), lse};
}

at::Tensor zeros_for(const at::Tensor& tensor) {
  return tensor.new_zeros(tensor.sizes(), compute_dtype(tensor));
}

Tensors block_sparse(const Arguments& args) {
  const at::Tensor out = zeros_for(args.tensor("query"));
  const at::Tensor lse = zeros_for(out.narrow(-1, 0, 1));
  for (std::int64_t index = 0; index < args.tensor("block_sparse_mask").size(0); ++index) {
    const Request request(args, index);
    request.queries(out).copy_(request.weights.bmm(request.value));
    request.queries(lse).copy_(request.lse);
  }
  return {out, lse};
}

Tensors block_sparse_backward(const Arguments& args) {
  Tensors gradients = {zeros_for(args.tensor("query")), zeros_for(args.tensor("key")),
                       zeros_for(args.tensor("value"))};
  for (std::int64_t index = 0; index < args.tensor("block_sparse_mask").size(0); ++index) {
    const Request request(args, index);
    const at::Tensor of_out = upcast(request.queries(args.tensor("d_out")));
    const at::Tensor of_weights = of_out.bmm(request.value.mT());
    const at::Tensor of_scores =
        of_weights.sub(of_weights.mul(request.weights).sum(2, /*keepdim=*/true))
            .mul_(request.weights)
            .mul_(args.number("scale_value"));
    const auto over_copies = [&](const at::Tensor& each) {
      return each.unflatten(0, {each.size(0) / request.copies, request.copies}).sum(1);
    };
    request.queries(gradients[0]).copy_(of_scores.bmm(request.key));
    request.keys(gradients[1]).copy_(over_copies(of_scores.mT().bmm(request.query)));
    request.keys(gradients[2]).copy_(over_copies(request.weights.mT().bmm(of_out)));
  }
  return gradients;
}

void define_block_sparse() {
  define({
      .schema = "npu_block_sparse_attention(Tensor query, Tensor key, Tensor value, "
                "Tensor block_sparse_mask, int[] block_shape, *, str q_input_layout='TND', "
                "str kv_input_layout='TND', int num_key_value_heads=1, float scale_value=0.0, "
                "int inner_precise=1, int[]? actual_seq_lengths=None, "
                "int[]? actual_seq_lengths_kv=None, int? softmax_lse_flag=0) -> (Tensor, Tensor)",
      .doc = "Attention over the blocks that the mask selects, and each row's log-sum-exp.",
      .chips = a2_and_later(),
      .infer = infer_block_sparse,
      .validate = validate_block_sparse_forward,
      .compute = block_sparse,
      .derivative = Derivative{.op = "npu_block_sparse_attention_backward",
                               .gradients = {"d_out"},
                               .inputs = {"query", "key", "value"},
                               .save = [](const Arguments& /*args*/,
                                          const Stack& results) -> std::vector<Named> {
                                 return {{"attention_out", results[0]},
                                         {"softmax_lse", results[1]}};
                               }},
  });
  define({
      .schema = "npu_block_sparse_attention_backward(Tensor d_out, Tensor query, Tensor key, "
                "Tensor value, Tensor attention_out, Tensor softmax_lse, Tensor block_sparse_mask, "
                "int[]? block_shape, int[]? actual_seq_lengths, int[]? actual_seq_lengths_kv, "
                "str q_input_layout, str kv_input_layout, int num_key_value_heads, "
                "float scale_value) -> (Tensor, Tensor, Tensor)",
      .doc = "The gradients of `npu_block_sparse_attention`.",
      .chips = a2_and_later(),
      .infer = [](const Arguments& args) -> Shapes {
        return {Shape(args.tensor("query")), Shape(args.tensor("key")),
                Shape(args.tensor("value"))};
      },
      .validate = validate_block_sparse,
      .compute = block_sparse_backward,
  });
}

const Registration kBlockSparse(define_block_sparse);

}  // namespace
}  // namespace foothill::vendor_ops
