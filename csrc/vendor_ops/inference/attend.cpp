#include "vendor_ops/inference/attend.h"

#include <algorithm>
#include <limits>

#include "vendor_ops/framework/checks.h"

namespace foothill::vendor_ops {
namespace {

constexpr std::int64_t kScoresInATile = 1U << 20U;
constexpr std::int64_t kFewestRowsInATile = 16;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Consecutive queries or keys of one request.
struct TokenRun {
  std::int64_t first = 0;
  std::int64_t count = 0;
};

/// The key at which a request's first query stands.
std::int64_t diagonal_of(const KeyWindow& window, const Request& request) {
  return window.aligns_ends ? request.keys - request.queries : 0;
}

/// The keys that at least one of these queries has in its window.
TokenRun visible_keys(const KeyWindow& window, const Request& request, TokenRun queries) {
  const std::int64_t position = diagonal_of(window, request) + queries.first;
  const std::int64_t first = std::max<std::int64_t>(0, position - window.before);
  const std::int64_t end = std::min(request.keys, position + queries.count + window.after);
  return {.first = first, .count = queries.count > 0 ? std::max<std::int64_t>(0, end - first) : 0};
}

bool is_same_view(const at::Tensor& a, const at::Tensor& b) {
  return a.defined() && b.defined() && a.const_data_ptr() == b.const_data_ptr() &&
         a.sizes() == b.sizes() && a.strides() == b.strides();
}

/// The attention of one request.
class RequestAttention {
 public:
  RequestAttention(const Arguments& args, const InferAttention& call, const BlockTable& table,
                   std::int64_t index)
      : args_(args),
        call_(call),
        table_(table),
        index_(index),
        request_(call.requests[index]),
        dtype_(compute_dtype(call.query)),
        loaded_(visible_keys(call.window, request_, {.count = request_.queries})) {}

  void compute_into(const InferAttentionResult& result) {
    if (loaded_.count == 0) {
      return;
    }
    keys_ = load(call_.key);
    // In latent attention one cache holds both.
    const bool shared = is_same_view(call_.key.paged.tokens(), call_.value.paged.tokens()) &&
                        !call_.key.scale.defined();
    values_ = shared ? keys_ : load(call_.value);
    if (call_.key_rope.defined()) {
      key_ropes_ = load(call_.key_rope);
    }
    const std::int64_t step =
        std::max(kFewestRowsInATile, kScoresInATile / (heads() * loaded_.count));
    for (std::int64_t row = 0; row < request_.queries; row += step) {
      const TokenRun queries{.first = row, .count = std::min(step, request_.queries - row)};
      if (const TokenRun keys = visible_keys(call_.window, request_, queries); keys.count > 0) {
        compute_tile(queries, keys, result);
      }
    }
  }

 private:
  std::int64_t heads() const { return call_.query.size(2); }

  /// The visible tokens, as `[key heads, tokens, width]`.
  at::Tensor load(const TokenSource& source) const {
    const at::Tensor tokens =
        call_.query.new_empty({loaded_.count, call_.key_heads, head_width(call_, source)}, dtype_);
    if (source.paged.defined()) {
      source.paged.load(args_, table_.row(index_), loaded_.first, tokens);
    } else {
      tokens.copy_(source.dense[request_.batch].narrow(0, request_.first_key + loaded_.first,
                                                       loaded_.count));
    }
    const auto aligned = [&](const at::Tensor& factor) {
      return source.is_scaled_by_token
                 ? factor.flatten(0, -2)[index_]
                       .narrow(0, loaded_.first, loaded_.count)
                       .reshape({-1, 1, 1})
                 : factor.reshape({factor.numel() == 1 ? 1 : call_.key_heads, -1});
    };
    if (source.offset.defined()) {
      tokens.add_(aligned(source.offset));
    }
    if (source.scale.defined()) {
      tokens.mul_(aligned(source.scale));
    }
    return tokens.transpose(0, 1);
  }

  /// The rows of a tensor like the query, as `[heads, queries, width]`.
  at::Tensor rows_of(const at::Tensor& tensor, TokenRun queries) const {
    return tensor[request_.batch]
        .narrow(0, request_.first_query + queries.first, queries.count)
        .transpose(0, 1);
  }

  /// `[heads, queries, n]`, with the heads that share a key head merged into its rows.
  at::Tensor by_key_head(const at::Tensor& tensor) const {
    return tensor.reshape(
        {call_.key_heads, heads() / call_.key_heads * tensor.size(1), tensor.size(2)});
  }

  at::Tensor part_of(const at::Tensor& loaded, TokenRun keys) const {
    return loaded.narrow(1, keys.first - loaded_.first, keys.count);
  }

  at::Tensor mask_tile(const at::Tensor& mask, TokenRun queries, TokenRun keys) const {
    const std::int64_t row = queries.first + (call_.has_packed_masks ? request_.first_query : 0);
    require(args_, mask.size(2) >= row + queries.count && mask.size(3) >= keys.first + keys.count,
            "a mask or bias with ", mask.size(2), " rows and ", mask.size(3),
            " columns is too small for ", request_.queries, " queries and ", request_.keys,
            " keys");
    return mask[mask.size(0) == 1 ? 0 : index_]
        .narrow(1, row, queries.count)
        .narrow(2, keys.first, keys.count);
  }

  /// `[heads, queries, keys]`, with -inf for a key that is hidden.
  at::Tensor scores_of(TokenRun queries, TokenRun keys) const {
    const auto product = [&](const at::Tensor& query, const at::Tensor& loaded) {
      return by_key_head(rows_of(query, queries).to(dtype_)).bmm(part_of(loaded, keys).mT());
    };
    const at::Tensor scores =
        product(call_.query, keys_).view({heads(), queries.count, keys.count});
    if (key_ropes_.defined()) {
      scores.add_(product(call_.query_rope, key_ropes_).view_as(scores));
    }
    scores.mul_(call_.scale);
    if (call_.bias.defined()) {
      scores.add_(mask_tile(call_.bias, queries, keys));
    }
    if (call_.excluded.defined()) {
      scores.masked_fill_(mask_tile(call_.excluded, queries, keys).to(at::kBool), -kInfinity);
    }
    if (queries.count > 1) {  // For one query, `keys` is its window.
      const KeyWindow& window = call_.window;
      const std::int64_t shift = diagonal_of(window, request_) + queries.first - keys.first;
      const std::int64_t highest = std::min(shift + window.after, keys.count);
      const std::int64_t lowest = std::max(shift - window.before, -queries.count);
      if (highest < keys.count - 1 || lowest > 1 - queries.count) {
        const at::Tensor kept = scores.new_ones({queries.count, keys.count}, at::kBool);
        scores.masked_fill_(kept.tril_(highest).triu_(lowest).logical_not_(), -kInfinity);
      }
    }
    return scores;
  }

  void compute_tile(TokenRun queries, TokenRun keys, const InferAttentionResult& result) const {
    const at::Tensor scores = scores_of(queries, keys);
    // Finite, so that a row of only -inf gives zeros.
    const at::Tensor largest =
        scores.amax(-1, /*keepdim=*/true).clamp_min_(std::numeric_limits<float>::lowest());
    const at::Tensor sinks =
        call_.sinks.defined() ? call_.sinks.to(dtype_).reshape({-1, 1, 1}) : at::Tensor();
    if (sinks.defined()) {
      largest.clamp_min_(sinks);
    }
    const at::Tensor total = scores.sub_(largest).exp_().sum(-1, /*keepdim=*/true);
    if (sinks.defined()) {
      total.add_(sinks.sub(largest).exp_());
    }
    if (call_.wants_lse) {
      rows_of(result.lse, queries)
          .copy_(total.log().add_(largest).masked_fill_(total.eq(0), kInfinity));
    }
    const at::Tensor output = rows_of(result.output, queries);
    // The largest score adds 1 to the total, so the clamp changes only a total of zero.
    output.copy_(by_key_head(scores)
                     .bmm(part_of(values_, keys))
                     .view(output.sizes())
                     .div_(total.clamp_min_(1)));
  }

  const Arguments& args_;
  const InferAttention& call_;
  const BlockTable& table_;
  std::int64_t index_;
  const Request& request_;
  at::ScalarType dtype_;
  TokenRun loaded_;
  at::Tensor keys_;
  at::Tensor key_ropes_;
  at::Tensor values_;
};

void validate_token_source(const Arguments& args, const InferAttention& call,
                           const TokenSource& source, std::string_view name) {
  if (source.paged.defined()) {
    require(args, source.paged.token_numel() % call.key_heads == 0, "a token of ", name, " has ",
            source.paged.token_numel(), " elements, which are not ", call.key_heads, " heads");
    return;
  }
  require(args, source.dense.size(2) == call.key_heads, name, " should have ", call.key_heads,
          " heads, but has ", source.dense.size(2));
  for (const Request& request : call.requests) {
    require(args, request.batch < source.dense.size(0), name, " has a batch of ",
            source.dense.size(0), ", and query of ", call.query.size(0));
    require(args, request.first_key + request.keys <= source.dense.size(1),
            "the lengths of the keys reach token ", request.first_key + request.keys, ", but ",
            name, " has ", source.dense.size(1));
  }
}

}  // namespace

std::int64_t head_width(const InferAttention& call, const TokenSource& source) {
  return source.dense.defined() ? source.dense.size(3)
                                : source.paged.token_numel() / call.key_heads;
}

void validate_attention_parts(const Arguments& args, const InferAttention& call) {
  const std::int64_t heads = call.query.size(2);
  const std::int64_t requests = std::ssize(call.requests);
  require(args, heads > 0 && call.key_heads > 0 && heads % call.key_heads == 0, "the query's ",
          heads, " heads should be a multiple of the key's ", call.key_heads);
  for (const Request& request : call.requests) {
    require(args, request.queries >= 0 && request.keys >= 0,
            "a request's lengths should not be negative, and cumulative ones should not fall, but "
            "one has ",
            request.queries, " queries and ", request.keys, " keys");
    require(args, request.first_query + request.queries <= call.query.size(1),
            "the lengths of the queries reach token ", request.first_query + request.queries,
            ", but query has ", call.query.size(1));
  }
  validate_token_source(args, call, call.key, "key");
  validate_token_source(args, call, call.value, "value");
  require(args, head_width(call, call.key) == call.query.size(3), "the heads of query have width ",
          call.query.size(3), ", and those of key ", head_width(call, call.key));
  require(args, call.query_rope.defined() == call.key_rope.defined(),
          "query_rope and key_rope should be given together");
  if (call.key_rope.defined()) {
    validate_token_source(args, call, call.key_rope, "key_rope");
    require(args, call.query_rope.sizes().slice(0, 3) == call.query.sizes().slice(0, 3),
            "query_rope should differ from query only in the width of its heads");
    require(args, head_width(call, call.key_rope) == call.query_rope.size(3),
            "the heads of query_rope and key_rope should have one width");
  }
  require(args,
          !call.block_table.defined() ||
              (call.block_table.dim() == 2 && call.block_table.size(0) >= requests),
          "the block table should be a matrix with a row for each of the ", requests, " requests");
  for (const at::Tensor& mask : {call.excluded, call.bias}) {
    require(args,
            !mask.defined() || ((mask.size(0) == 1 || mask.size(0) >= requests) &&
                                (mask.size(1) == 1 || mask.size(1) == heads)),
            "a mask or bias should broadcast to ", requests, " requests and ", heads, " heads");
  }
}

InferAttentionResult attend(const Arguments& args, const InferAttention& call) {
  const at::ScalarType dtype = compute_dtype(call.query);
  std::vector<std::int64_t> shape = call.query.sizes().vec();
  shape[3] = head_width(call, call.value);
  InferAttentionResult result;
  result.output = call.query.new_zeros(shape, dtype);
  if (call.wants_lse) {
    shape[3] = 1;
    result.lse = call.query.new_full(shape, kInfinity, dtype);
  }
  const BlockTable table = call.block_table.defined() ? BlockTable(call.block_table) : BlockTable();
  for (std::int64_t index = 0; index < std::ssize(call.requests); ++index) {
    RequestAttention(args, call, table, index).compute_into(result);
  }
  return result;
}

rules::Selection attended_blocks(const InferAttention& call, const TokenSource& source) {
  if (!source.paged.defined()) {
    return {};
  }
  const BlockTable table(call.block_table);
  std::vector<std::int64_t> blocks;
  std::int64_t index = 0;
  for (const Request& request : call.requests) {
    const TokenRun keys = visible_keys(call.window, request, {.count = request.queries});
    source.paged.list_blocks(table.row(index++), keys.first, keys.count, blocks);
  }
  return whole_blocks(blocks);
}

void copy_result(const at::Tensor& result, const at::Tensor& out) {
  out.copy_(result.reshape(out.sizes()));
}

at::Tensor placeholder_workspace(const at::Tensor& query, at::ScalarType dtype) {
  constexpr std::int64_t kElements = 256;
  return query.new_empty({kElements}, dtype);
}

}  // namespace foothill::vendor_ops
