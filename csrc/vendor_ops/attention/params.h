#pragma once

#include <cstdint>

#include "vendor_ops/framework/definition.h"

namespace foothill::vendor_ops {

/// The card repeats each row's statistic this many times.
inline constexpr std::int64_t kStatisticRepeats = 8;

enum class Layout : std::uint8_t { kBSH, kSBH, kBSND, kBNSD, kTND };

enum class SparseMode : std::uint8_t {
  kMaskInBand,
  kMask,
  kCausalFromTopLeft,
  kCausalFromBottomRight,
  kBand,
  kPrefix,
  kCompressedPrefix,
};

/// The shapes of attention's result and of its statistics. Sizes may be symbolic.
std::pair<Shape, Shape> attention_shapes(const Arguments& args);

/// One sequence: a row of the batch, or a run of packed tokens.
struct Sequence {
  /// Its number, which is also its batch index in a mask.
  std::int64_t index;
  /// Its batch index in the views of `AttentionParams::by_head`.
  std::int64_t batch;
  std::int64_t first_query;
  std::int64_t first_key;
  std::int64_t queries;
  std::int64_t keys;
  /// How many scores one head has in the sequences before it.
  std::int64_t first_score;
  /// Query i may see key j if `i + from <= j <= i + to`, or `j < prefix`.
  std::int64_t from;
  std::int64_t to;
  std::int64_t prefix;
};

/// The parsed arguments of attention, or of its gradient. Throws if they are invalid.
struct AttentionParams {
  explicit AttentionParams(const Arguments& args);

  /// A view as [batch, head, token, width]. Packed sequences are one row of that batch.
  at::Tensor by_head(const at::Tensor& tensor, std::int64_t head_count) const;
  /// A view of one sequence's part of a contiguous statistic, as [head, query, repeat].
  at::Tensor statistic_of(const at::Tensor& statistic, const Sequence& sequence) const;
  /// How many scores there are, masked or not.
  std::int64_t score_count() const;

  /// Whether the mask is a fixed pattern, whose size does not depend on the sequences.
  bool has_compressed_mask() const;

  Layout layout;
  bool has_statistics_by_token;
  /// See Note [Attention for SDPA].
  bool is_for_sdpa;
  std::int64_t heads;
  std::int64_t key_heads = 0;
  /// Views from `by_head`.
  at::Tensor query;
  at::Tensor key;
  at::Tensor value;
  at::Tensor mask;
  SparseMode mode = SparseMode::kMask;
  std::vector<Sequence> sequences;
  std::int64_t max_queries = 0;
  std::int64_t max_keys = 0;

 private:
  void split_heads(const Arguments& args);
  void find_sequences(const Arguments& args);
  void find_windows(const Arguments& args);
};

/// Checks the optional tensors, and the card's limits.
void validate_attention_params(const Arguments& args, const AttentionParams& params);

/// The part of a compressed mask's check that reads its values.
void limit_compressed_mask(const Arguments& args, const AttentionParams& params);

}  // namespace foothill::vendor_ops
