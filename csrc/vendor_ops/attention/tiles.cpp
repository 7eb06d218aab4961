#include "vendor_ops/attention/tiles.h"

#include <c10/util/FunctionRef.h>

#include <algorithm>
#include <limits>

#include "vendor_ops/attention/dropout.h"
#include "vendor_ops/attention/params.h"
#include "vendor_ops/framework/checks.h"

namespace foothill::vendor_ops {
namespace {

/// Enough rows for a fast product, and few enough for the scores to stay in the cache.
constexpr std::int64_t kTileRows = 128;
constexpr std::int64_t kTileScores = 1U << 20U;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Span {
  std::int64_t first;
  std::int64_t count;

  Span shifted(std::int64_t by) const { return {.first = first + by, .count = count}; }
  at::Tensor of(const at::Tensor& tensor, std::int64_t dim) const {
    return tensor.narrow(dim, first, count);
  }
};

/// Some queries of some heads, and all keys that any of them sees. Both count from the sequence's
/// start. The heads that share a key head are in one tile, where their queries form one matrix.
struct Tile {
  const Sequence& sequence;
  Span key_heads;
  Span heads;
  Span queries;
  Span keys;

  // Views of tensors that are by head.
  at::Tensor queries_of(const at::Tensor& tensor) const {
    return queries.shifted(sequence.first_query).of(heads.of(tensor[sequence.batch], 0), 1);
  }
  at::Tensor keys_of(const at::Tensor& tensor) const {
    return keys.shifted(sequence.first_key).of(key_heads.of(tensor[sequence.batch], 0), 1);
  }

  /// From [head, query, x] to one matrix for each key head, and back.
  at::Tensor grouped(const at::Tensor& rows) const {
    return rows.reshape(
        {key_heads.count, heads.count / key_heads.count * queries.count, rows.size(2)});
  }
  at::Tensor ungrouped(const at::Tensor& matrices) const {
    return matrices.view({heads.count, queries.count, matrices.size(2)});
  }

  /// A view of a tensor that broadcasts to [sequence, head, query, key].
  at::Tensor scores_of(at::Tensor tensor) const {
    while (tensor.dim() < 4) {
      tensor = tensor.unsqueeze(0);
    }
    std::int64_t dim = 0;
    for (const Span& span : {Span{.first = sequence.index, .count = 1}, heads, queries, keys}) {
      tensor = tensor.size(dim) == 1 ? tensor : span.of(tensor, dim);
      ++dim;
    }
    return tensor[0];
  }
};

/// Calls `visit` with the number of each row of a contiguous tile, and its elements.
template <typename Visit>
void for_each_row(const at::Tensor& tile, const Visit& visit) {
  const auto walk = [&](auto* data) {
    const std::int64_t width = tile.size(2);
    for (std::int64_t row = 0; row < tile.size(0) * tile.size(1); ++row) {
      visit(row, std::span(data + (row * width), width));
    }
  };
  if (tile.scalar_type() == at::kDouble) {
    walk(tile.mutable_data_ptr<double>());
  } else {
    walk(tile.mutable_data_ptr<float>());
  }
}

std::int64_t number_in(const c10::IValue& value) {
  return value.isTensor() ? value.toTensor().item<std::int64_t>() : value.toInt();
}

/// What the forward and the backward pass share.
class Tiling {
 public:
  Tiling(const Arguments& args, double scale)
      : params(args),
        wide(compute_dtype(params.query)),
        scale(scale),
        query(params.query.to(wide).mul(scale)),
        key(params.key.to(wide).contiguous()),
        value(params.value.to(wide).contiguous()),
        pse(args.tensor("pse")),
        sink(args.tensor("sink")),
        keep_prob_(args.number("keep_prob")) {
    if (keep_prob_ < 1) {
      seed_ = number_in(args[args.find("seed_tensor") != nullptr ? "seed_tensor" : "seed"]);
      offset_ = number_in(args["offset"]);
      if (args.find("dropout_mask") != nullptr && args.tensor("dropout_mask").defined()) {
        given_bits_ = args.tensor("dropout_mask").contiguous();
      }
    }
  }

  void for_each(c10::function_ref<void(const Tile&)> visit) const {
    const std::int64_t group = params.heads / params.key_heads;
    for (const Sequence& sequence : params.sequences) {
      const std::int64_t row_scores = group * std::max<std::int64_t>(sequence.keys, 1);
      const std::int64_t rows = std::clamp<std::int64_t>(kTileScores / row_scores, 1, kTileRows);
      const std::int64_t together = std::max<std::int64_t>(
          kTileScores / (row_scores * std::clamp<std::int64_t>(sequence.queries, 1, rows)), 1);
      for (std::int64_t head = 0; head < params.key_heads; head += together) {
        const Span key_heads{.first = head, .count = std::min(together, params.key_heads - head)};
        for (std::int64_t row = 0; row < sequence.queries; row += rows) {
          const Span queries{.first = row, .count = std::min(rows, sequence.queries - row)};
          const std::int64_t first = window(sequence, row).first;
          const Span last = window(sequence, row + queries.count - 1);
          if (const std::int64_t keys = last.first + last.count - first; keys > 0) {
            visit({
                .sequence = sequence,
                .key_heads = key_heads,
                .heads = {.first = head * group, .count = key_heads.count * group},
                .queries = queries,
                .keys = {.first = first, .count = keys},
            });
          }
        }
      }
    }
  }

  /// As [head, query, key], with minus infinity for what is excluded.
  at::Tensor scores(const Tile& tile) const {
    at::Tensor scores =
        tile.ungrouped(tile.grouped(tile.queries_of(query)).bmm(tile.keys_of(key).mT()));
    if (pse.defined()) {
      scores.add_(tile.scores_of(pse), scale);
    }
    if (params.mask.defined() && !params.has_compressed_mask()) {
      scores.masked_fill_(tile.scores_of(mask_of(tile.sequence)).to(at::kBool), -kInfinity);
    }
    for_each_row(scores, [&](std::int64_t row, auto elements) {
      const Span seen = window(tile.sequence, tile.queries.first + (row % tile.queries.count))
                            .shifted(-tile.keys.first);
      std::ranges::fill(elements.first(seen.first), -kInfinity);
      std::ranges::fill(elements.subspan(seen.first + seen.count), -kInfinity);
    });
    return scores;
  }

  /// The factor of each probability, or undefined without dropout. A score's random number depends
  /// only on the seed, the offset and the score's position.
  at::Tensor dropout(const Tile& tile) const {
    if (keep_prob_ == 1) {
      return {};
    }
    at::Tensor factors = query.new_empty({tile.heads.count, tile.queries.count, tile.keys.count});
    for_each_row(factors, [&](std::int64_t row, auto elements) {
      const Sequence& sequence = tile.sequence;
      const std::int64_t head = tile.heads.first + (row / tile.queries.count);
      const std::int64_t token = tile.queries.first + (row % tile.queries.count);
      std::int64_t position = (sequence.first_score * params.heads) +
                              (((head * sequence.queries) + token) * sequence.keys) +
                              tile.keys.first;
      DropoutBits drawn(seed_, offset_, keep_prob_, position);
      for (auto& factor : elements) {
        factor = (given_bits_.defined() ? given_bit(position++) : drawn.next()) ? 1 : 0;
      }
    });
    return factors.div_(keep_prob_);
  }

  bool given_bit(std::uint64_t position) const {
    return ((unsigned{given_bits_.const_data_ptr<std::uint8_t>()[position / 8]} >> (position % 8)) &
            1U) != 0;
  }

  /// The tile's rows of a statistic, as [head, query, repeat].
  at::Tensor statistic(const at::Tensor& all, const Tile& tile) const {
    return tile.queries.of(tile.heads.of(params.statistic_of(all, tile.sequence), 0), 1);
  }

  /// Zeros for `tensor`'s gradient, or undefined if it is.
  at::Tensor zeros_like(const at::Tensor& tensor) const {
    return tensor.defined() ? tensor.new_zeros(tensor.sizes(), wide) : tensor;
  }

  const AttentionParams params;
  const at::ScalarType wide;
  const double scale;
  /// By head, and the query scaled.
  const at::Tensor query;
  const at::Tensor key;
  const at::Tensor value;
  const at::Tensor pse;
  const at::Tensor sink;

 private:
  /// The keys that a query may see. Both ends only move on from one query to the next.
  static Span window(const Sequence& sequence, std::int64_t query) {
    const std::int64_t first = std::clamp<std::int64_t>(query + sequence.from, 0, sequence.keys);
    const std::int64_t end =
        std::clamp(std::max(query + sequence.to + 1, sequence.prefix), first, sequence.keys);
    return {.first = first, .count = end - first};
  }

  /// Packed sequences have one mask in common, or one that spans them all.
  at::Tensor mask_of(const Sequence& sequence) const {
    if (params.mask.sizes() != c10::IntArrayRef{query.size(2), key.size(2)}) {
      return params.mask;
    }
    return params.mask.narrow(0, sequence.first_query, sequence.queries)
        .narrow(1, sequence.first_key, sequence.keys);
  }

  double keep_prob_;
  at::Tensor given_bits_;
  std::int64_t seed_ = 0;
  std::int64_t offset_ = 0;
};

/// The sum of a row that sees nothing is zero, and so are its probabilities.
at::Tensor safe_divisor(const at::Tensor& sum) {
  return sum.masked_fill(sum.eq(0), 1);
}

}  // namespace

Tensors attend(const Arguments& args) {
  const Tiling tiling(args, args.number("scale"));
  const AttentionParams& params = tiling.params;
  limit_compressed_mask(args, params);
  const auto [result_shape, statistic_shape] = attention_shapes(args);
  const at::Tensor result = tiling.query.new_zeros_symint(result_shape.sizes);
  const at::Tensor result_by_head = params.by_head(result, params.heads);

  // They start as those of a row that sees no key, but for the sink: a score without a value.
  const at::Tensor sums = result.new_zeros_symint(statistic_shape.sizes);
  const at::Tensor maxima = sums.add(std::numeric_limits<float>::lowest());
  if (tiling.sink.defined()) {
    for (const Sequence& sequence : params.sequences) {
      params.statistic_of(maxima, sequence)
          .clamp_min_(tiling.sink.to(tiling.wide).reshape({-1, 1, 1}));
      params.statistic_of(sums, sequence).fill_(1);
    }
  }

  tiling.for_each([&](const Tile& tile) {
    const at::Tensor maximum_lanes = tiling.statistic(maxima, tile);
    const at::Tensor sum_lanes = tiling.statistic(sums, tile);
    const at::Tensor start = maximum_lanes.narrow(2, 0, 1);
    const at::Tensor weights = tiling.scores(tile);
    const at::Tensor maximum = weights.amax(2, /*keepdim=*/true).clamp_min_(start);
    const at::Tensor sum = weights.sub_(maximum).exp_().sum(2, /*keepdim=*/true);
    if (tiling.sink.defined()) {
      sum.add_(start.sub(maximum).exp_());
    }
    if (const at::Tensor factors = tiling.dropout(tile); factors.defined()) {
      weights.mul_(factors);
    }
    const at::Tensor mixed = tile.ungrouped(tile.grouped(weights).bmm(tile.keys_of(tiling.value)));
    tile.queries_of(result_by_head).copy_(mixed.div_(safe_divisor(sum)));
    maximum_lanes.copy_(maximum);
    sum_lanes.copy_(sum);
  });
  return {result, maxima, sums, result.new_empty({0})};
}

/// It trusts the statistics and the result that it is given. Ring attention gives those of the
/// whole sequence, together with a part of its keys.
Tensors attend_backward(const Arguments& args) {
  const Tiling tiling(args, args.number("scale_value"));
  const AttentionParams& params = tiling.params;
  const at::Tensor maxima = args.tensor("softmax_max").contiguous();
  const at::Tensor sums = safe_divisor(args.tensor("softmax_sum")).contiguous();
  const at::Tensor grad = params.by_head(args.tensor("dy"), params.heads).to(tiling.wide);
  const at::Tensor along_result =
      grad.mul(params.by_head(args.tensor("attention_in"), params.heads)).sum(3, /*keepdim=*/true);

  const at::Tensor of_query = tiling.zeros_like(args.tensor("query"));
  const at::Tensor of_query_by_head = params.by_head(of_query, params.heads);
  const at::Tensor of_key = tiling.zeros_like(tiling.key);
  const at::Tensor of_value = tiling.zeros_like(tiling.value);
  const at::Tensor of_pse = tiling.zeros_like(tiling.pse);
  const at::Tensor of_sink = grad.new_zeros({tiling.sink.defined() ? params.heads : 0});

  tiling.for_each([&](const Tile& tile) {
    const at::Tensor maximum = tiling.statistic(maxima, tile).narrow(2, 0, 1);
    const at::Tensor sum = tiling.statistic(sums, tile).narrow(2, 0, 1);
    const at::Tensor along = tile.queries_of(along_result);
    const at::Tensor incoming = tile.grouped(tile.queries_of(grad));
    const at::Tensor probabilities = tiling.scores(tile).sub_(maximum).exp_().div_(sum);
    const at::Tensor of_scores = tile.ungrouped(incoming.bmm(tile.keys_of(tiling.value).mT()));
    at::Tensor kept = probabilities;
    if (const at::Tensor factors = tiling.dropout(tile); factors.defined()) {
      of_scores.mul_(factors);
      kept = factors.mul_(probabilities);
    }
    const at::Tensor matrices = tile.grouped(of_scores.sub_(along).mul_(probabilities));
    tile.keys_of(of_value).baddbmm_(tile.grouped(kept).mT(), incoming);
    tile.keys_of(of_key).baddbmm_(matrices.mT(), tile.grouped(tile.queries_of(tiling.query)));
    tile.queries_of(of_query_by_head)
        .add_(tile.ungrouped(matrices.bmm(tile.keys_of(tiling.key))), tiling.scale);
    if (of_pse.defined()) {
      const at::Tensor part = tile.scores_of(of_pse);
      part.add_(of_scores.sum_to_size(part.sizes()), tiling.scale);
    }
    if (tiling.sink.defined()) {
      const at::Tensor sink = tile.heads.of(tiling.sink, 0).reshape({-1, 1, 1});
      tile.heads.of(of_sink, 0).sub_(sink.sub(maximum).exp_().div_(sum).mul_(along).sum({1, 2}));
    }
  });

  const auto laid_out = [&](std::string_view name, const at::Tensor& by_head) {
    at::Tensor result = args.tensor(name).new_empty(args.tensor(name).sizes());
    params.by_head(result, params.key_heads).copy_(by_head);
    return result;
  };
  return {of_query, laid_out("key", of_key), laid_out("value", of_value), of_pse, of_sink};
}

}  // namespace foothill::vendor_ops
