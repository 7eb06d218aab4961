#pragma once

#include <cstdint>

#include "vendor_ops/definition.h"

namespace foothill::vendor_ops {

/// The card repeats each row's statistic this many times.
inline constexpr std::int64_t kLanes = 8;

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

/// One of the sequences that attend to themselves: a row of the batch, or a run of packed tokens.
struct Sequence {
  /// Among the sequences, which is where a mask has it.
  std::int64_t index;
  /// Where `AttentionCall::by_head` has it.
  std::int64_t batch;
  std::int64_t first_query;
  std::int64_t first_key;
  std::int64_t queries;
  std::int64_t keys;
  /// Query i may see key j if `i + from <= j <= i + to`, or `j < prefix`.
  std::int64_t from;
  std::int64_t to;
  std::int64_t prefix;
};

/// What the arguments of attention, or of its gradient, mean. Throws if they make no sense.
struct AttentionCall {
  explicit AttentionCall(const Arguments& args);

  /// A view as [batch, head, token, width]. Packed sequences are one row of that batch.
  at::Tensor by_head(const at::Tensor& tensor, std::int64_t head_count) const;
  /// A view of one sequence's part of a contiguous statistic, as [head, query, lane].
  at::Tensor statistic_of(const at::Tensor& statistic, const Sequence& sequence) const;
  /// How many scores there are, masked or not.
  std::int64_t score_count() const;

  /// Whether the mask only stands for its mode, whatever the lengths.
  bool has_compressed_mask() const;

  Layout layout;
  bool has_statistics_by_token;
  std::int64_t heads;
  std::int64_t key_heads = 0;
  /// By head.
  at::Tensor query;
  at::Tensor key;
  at::Tensor value;
  at::Tensor mask;
  SparseMode mode = SparseMode::kMask;
  std::vector<Sequence> sequences;
  std::int64_t most_queries = 0;
  std::int64_t most_keys = 0;

 private:
  void split_heads(const Arguments& args);
  void find_sequences(const Arguments& args);
  void find_windows(const Arguments& args);
};

/// Checks the optional tensors, and the card's limits.
void admit_attention_call(const Arguments& args, const AttentionCall& call);

/// The part of a compressed mask's check that reads its values.
void limit_compressed_mask(const Arguments& args, const AttentionCall& call);

}  // namespace foothill::vendor_ops
