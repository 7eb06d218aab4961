#pragma once

#include "vendor_ops/cache/paged.h"

/// Attention without gradients, which the vendor's inference ops share. Each op describes its call
/// as an `InferAttention`, in terms that do not depend on its layout.
namespace foothill::vendor_ops {

/// The keys, or the values, of all requests.
struct TokenSource {
  /// One of these is defined. `dense` is `[batch, tokens, heads, width]`.
  at::Tensor dense;
  PagedCache paged;
  /// For int8 tokens, which stand for `(token + offset) * scale`. Both have one element,
  /// one for each head, or one for each channel, or are `[requests, tokens]` if
  /// `is_scaled_by_token`.
  at::Tensor scale;
  at::Tensor offset;
  bool is_scaled_by_token = false;

  bool defined() const { return dense.defined() || paged.defined(); }
};

/// Where one request's tokens are. Packed requests all have `batch` 0.
struct Request {
  std::int64_t batch = 0;
  std::int64_t first_query = 0;
  std::int64_t queries = 0;
  /// In a dense source. A paged one has a row of the block table for each request.
  std::int64_t first_key = 0;
  std::int64_t keys = 0;
};

/// Query `i` sees the keys from `i - before` to `i + after`.
struct KeyWindow {
  static constexpr std::int64_t kUnbounded = 1ULL << 40U;

  std::int64_t before = kUnbounded;
  std::int64_t after = kUnbounded;
  /// Whether the last query stands at the last key, and not the first at the first.
  bool aligns_ends = false;
};
inline constexpr KeyWindow kCausalWindow{.after = 0, .aligns_ends = true};

struct InferAttention {
  /// `[batch, tokens, heads, width]`. With a rope part, the product of that adds to the scores.
  at::Tensor query;
  at::Tensor query_rope;
  TokenSource key;
  TokenSource key_rope;
  TokenSource value;
  std::int64_t key_heads = 1;
  at::Tensor block_table;
  std::vector<Request> requests;

  double scale = 1;
  KeyWindow window;
  /// These broadcast to `[requests, heads, queries, keys]`, and may have more queries and keys.
  /// `excluded` is not zero where a key is hidden. `bias` is added to the scaled scores.
  at::Tensor excluded;
  at::Tensor bias;
  /// Whether those two have a row for each packed query, and not for each query of a request.
  bool has_packed_masks = false;
  /// For each head, one more score in the softmax, whose value is zero.
  at::Tensor sinks;
  bool wants_lse = false;
};

struct InferAttentionResult {
  /// `[batch, tokens, heads, width]`, in float32. Zero for a query that sees no key.
  at::Tensor output;
  /// `[batch, tokens, heads, 1]`: the log of the softmax's denominator. For a query that sees no
  /// key it is +inf, as the vendor's kernel gives.
  at::Tensor lse;
};

std::int64_t head_width(const InferAttention& call, const TokenSource& source);

/// Throws unless the shapes and the requests fit together. It reads no values.
void validate_attention_parts(const Arguments& args, const InferAttention& call);

/// Reads only the tokens that some query sees, and holds about a million scores at a time.
InferAttentionResult attend(const Arguments& args, const InferAttention& call);

/// The blocks of `source` that `attend` reads, or all of a dense source.
rules::Selection attended_blocks(const InferAttention& call, const TokenSource& source);

/// Copies a result into the caller's tensor, whose shape is free but for its number of elements.
void copy_result(const at::Tensor& result, const at::Tensor& out);

/// What the `get_workspace` ops return. The emulator needs no workspace, and how a card sizes it
/// depends on its tiling, so this is a small tensor that nothing touches.
at::Tensor placeholder_workspace(const at::Tensor& query, at::ScalarType dtype);

}  // namespace foothill::vendor_ops
