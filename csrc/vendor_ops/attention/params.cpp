#include "vendor_ops/attention/params.h"

#include <ATen/core/LegacyTypeDispatch.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <ranges>

#include "vendor_ops/framework/checks.h"

namespace foothill::vendor_ops {
namespace {

/// A window size that is longer than any sequence, and cannot overflow.
constexpr std::int64_t kUnbounded = 1ULL << 40U;

Layout layout_of(const Arguments& args) {
  constexpr auto kNames = std::to_array<std::string_view>({"BSH", "SBH", "BSND", "BNSD", "TND"});
  std::string name = args.text("input_layout");
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::toupper(c); });
  const auto* const found = std::ranges::find(kNames, name);
  require(args, found != kNames.end(),
          "The input_layout should be BSH/SBH/BNSD/BSND/TND(case-insensitive), but got ",
          args.text("input_layout"));
  for (const std::string_view tensor : {"query", "key", "value"}) {
    const std::int64_t rank = args.tensor(tensor).dim();
    require(args, rank == std::ssize(name), "The shapes of the input ", tensor, " should be ",
            name.size(), " dimensional for input_layout ", name, ", but got ", rank,
            "-dimensional");
  }
  require(args, args.integer("head_num") > 0, "head_num must > 0, but got ",
          args.integer("head_num"));
  return static_cast<Layout>(found - kNames.begin());
}

bool joins_heads(Layout layout) {
  return layout == Layout::kBSH || layout == Layout::kSBH;
}

/// The ends of packed sequences. Zeros that follow them stand for unused rows of a batch.
std::vector<std::int64_t> sequence_ends(const Arguments& args, std::string_view name,
                                        std::int64_t tokens) {
  const std::vector<std::int64_t> given = args.integers(name);
  std::vector<std::int64_t> ends = given;
  const auto last =
      std::ranges::find_if(ends | std::views::reverse, [](auto end) { return end != 0; });
  std::fill(ends.rbegin(), last, last == ends.rend() ? 0 : *last);
  require(args, ends.front() >= 0 && std::ranges::is_sorted(ends) && ends.back() <= tokens, name,
          " should hold the cumulative lengths of sequences within ", tokens, " tokens, but got ",
          c10::IntArrayRef(given));
  return ends;
}

}  // namespace

std::pair<Shape, Shape> attention_shapes(const Arguments& args) {
  const Layout layout = layout_of(args);
  const at::Tensor query = args.tensor("query");
  const c10::SymInt key_width = args.tensor("key").sym_size(-1);
  const c10::SymInt value_width = args.tensor("value").sym_size(-1);
  Shape result(query);
  if (!joins_heads(layout)) {
    result.sizes.back() = value_width;
  } else if (value_width != key_width && key_width != 0) {
    result.sizes.back() = query.sym_size(2) * value_width / key_width;
  }
  const std::int64_t heads = args.integer("head_num");
  if (layout == Layout::kTND) {
    return {result, Shape({query.sym_size(0), heads, kStatisticRepeats}, compute_dtype(query))};
  }
  const c10::SymInt batch = query.sym_size(layout == Layout::kSBH ? 1 : 0);
  const c10::SymInt queries = query.sym_size(layout == Layout::kSBH    ? 0
                                             : layout == Layout::kBNSD ? 2
                                                                       : 1);
  return {result, Shape({batch, heads, queries, kStatisticRepeats}, compute_dtype(query))};
}

AttentionParams::AttentionParams(const Arguments& args)
    : layout(layout_of(args)),
      has_statistics_by_token(args.text("softmax_layout") == "TND"),
      is_for_sdpa(args.text("softmax_layout") == "sdpa"),
      heads(args.integer("head_num")),
      mask(args.tensor("atten_mask")) {
  const double keep_prob = args.number("keep_prob");
  require(args, keep_prob > 0 && keep_prob <= 1,
          "The keep_prob value must be in range of (0, 1], but got ", keep_prob);
  require(args, has_statistics_by_token || is_for_sdpa || args.text("softmax_layout").empty(),
          "only supported softmax_layout=TND");
  require(args, !has_statistics_by_token || layout == Layout::kTND,
          "softmax_layout=TND only supported when input_layout=TND");
  const std::int64_t sparse_mode = args.integer("sparse_mode");
  if (layout == Layout::kTND) {
    require(args, 0 <= sparse_mode && sparse_mode <= 8 && sparse_mode != 5,
            "The sparse_mode value must be in range of [0,5) or (5,8], but got ", sparse_mode);
  } else {
    require(args, 0 <= sparse_mode && sparse_mode <= 6,
            "The sparse_mode value must be in range of [0,6], but got ", sparse_mode);
  }
  split_heads(args);
  find_sequences(args);
  if (mask.defined()) {  // Without one, the card ignores the mode and the window.
    not_implemented_if(args, sparse_mode > 6, "sparse_mode 7 and 8");
    mode = static_cast<SparseMode>(sparse_mode);
    find_windows(args);
  }
}

void AttentionParams::split_heads(const Arguments& args) {
  query = args.tensor("query");
  key = args.tensor("key");
  value = args.tensor("value");
  const auto expect = [&, q = query.sizes(), k = key.sizes(), v = value.sizes()](
                          bool condition, std::string_view what) {
    require(args, condition, what, ", but head_num is ", heads, " and the shapes in layout ",
            args.text("input_layout"), " are query ", q, ", key ", k, " and value ", v);
  };
  if (joins_heads(layout)) {
    const std::int64_t width = query.size(2) / heads;
    expect(width > 0 && query.size(2) % heads == 0, "query should have head_num heads");
    key_heads = key.size(2) / width;
    expect(key_heads > 0 && key.size(2) % width == 0 && value.size(2) % key_heads == 0,
           "key and value should have whole heads");
  } else {
    key_heads = key.size(layout == Layout::kBSND ? 2 : 1);
  }
  query = by_head(query, heads);
  key = by_head(key, key_heads);
  value = by_head(value, key_heads);
  expect(query.size(1) == heads, "query should have head_num heads");
  expect(key_heads > 0 && heads % key_heads == 0,
         "the heads of query should be a multiple of the heads of key");
  expect(query.size(0) == key.size(0), "query and key should have one batch size");
  expect(query.size(3) == key.size(3), "qD and kD should be same");
  expect(key.sizes().slice(0, 3) == value.sizes().slice(0, 3),
         "key and value may differ only in their head width");
}

void AttentionParams::find_sequences(const Arguments& args) {
  std::int64_t scores = 0;
  const auto add = [&](std::int64_t batch, std::int64_t first_query, std::int64_t first_key,
                       std::int64_t queries, std::int64_t keys) {
    sequences.push_back({
        .index = std::ssize(sequences),
        .batch = batch,
        .first_query = first_query,
        .first_key = first_key,
        .queries = queries,
        .keys = keys,
        .first_score = scores,
        .from = -kUnbounded,
        .to = kUnbounded,
        .prefix = 0,
    });
    scores += queries * keys;
    max_queries = std::max(max_queries, queries);
    max_keys = std::max(max_keys, keys);
  };
  const std::size_t count = args.integers("actual_seq_qlen").size();
  const std::size_t key_count = args.integers("actual_seq_kvlen").size();
  if (layout != Layout::kTND) {
    require(args, count == 0 || key_count == 0, "Layout ", args.text("input_layout"),
            " is not TND, so it takes no actual_seq_qlen and actual_seq_kvlen");
    max_queries = query.size(2);
    max_keys = key.size(2);
    for (std::int64_t batch = 0; batch < query.size(0); ++batch) {
      add(batch, 0, 0, query.size(2), key.size(2));
    }
    return;
  }
  require(args, count > 0 && count == key_count,
          "the size of actual_seq_qlen and actual_seq_kvlen must be the same and cannot be empty.");
  const auto query_ends = sequence_ends(args, "actual_seq_qlen", query.size(2));
  const auto key_ends = sequence_ends(args, "actual_seq_kvlen", key.size(2));
  for (std::size_t index = 0; index < count; ++index) {
    const std::int64_t first_query = index == 0 ? 0 : query_ends[index - 1];
    const std::int64_t first_key = index == 0 ? 0 : key_ends[index - 1];
    add(0, first_query, first_key, query_ends[index] - first_query, key_ends[index] - first_key);
  }
}

void AttentionParams::find_windows(const Arguments& args) {
  const std::int64_t before = std::clamp(args.integer("pre_tockens"), -kUnbounded, kUnbounded);
  const std::int64_t after = std::clamp(args.integer("next_tockens"), -kUnbounded, kUnbounded);
  const std::vector<std::int64_t> prefixes = args.integers("prefix");
  const bool has_prefixes = prefixes.size() == sequences.size();
  require(args, has_prefixes || mode != SparseMode::kCompressedPrefix,
          "sparse_mode 6 needs a prefix for each of the ", sequences.size(), " sequences, but got ",
          c10::IntArrayRef(prefixes));
  for (Sequence& sequence : sequences) {
    const bool from_top_left =
        mode == SparseMode::kMaskInBand || mode == SparseMode::kCausalFromTopLeft;
    const std::int64_t diagonal = from_top_left ? 0 : sequence.keys - sequence.queries;
    if (mode == SparseMode::kMaskInBand || mode == SparseMode::kBand) {
      sequence.from = diagonal - before;
      sequence.to = diagonal + after;
    } else if (mode == SparseMode::kCausalFromTopLeft ||
               mode == SparseMode::kCausalFromBottomRight) {
      sequence.to = diagonal;
    } else if (mode != SparseMode::kMask && has_prefixes) {
      sequence.to = diagonal;
      sequence.prefix = prefixes[sequence.index];
      require(args, 0 <= sequence.prefix && sequence.prefix <= sequence.keys, "prefix ",
              sequence.prefix, " is not within the ", sequence.keys, " keys of its sequence");
    }
  }
}

at::Tensor AttentionParams::by_head(const at::Tensor& tensor, std::int64_t head_count) const {
  // `validate` calls this on device tensors, and autograd must not record the views.
  const at::AutoDispatchBelowADInplaceOrView guard;
  at::Tensor split =
      joins_heads(layout) ? tensor.unflatten(2, {head_count, tensor.size(2) / head_count}) : tensor;
  switch (layout) {
    case Layout::kSBH:
      return split.permute({1, 2, 0, 3});
    case Layout::kBNSD:
      return split;
    case Layout::kTND:
      return split.transpose(0, 1).unsqueeze(0);
    default:
      return split.transpose(1, 2);
  }
}

at::Tensor AttentionParams::statistic_of(const at::Tensor& statistic,
                                         const Sequence& sequence) const {
  if (layout != Layout::kTND) {
    return statistic.select(0, sequence.batch);
  }
  const at::Tensor part = statistic.narrow(0, sequence.first_query, sequence.queries);
  return has_statistics_by_token ? part.transpose(0, 1)
                                 : part.view({heads, sequence.queries, kStatisticRepeats});
}

std::int64_t AttentionParams::score_count() const {
  std::int64_t count = 0;
  for (const Sequence& sequence : sequences) {
    count += heads * sequence.queries * sequence.keys;
  }
  return count;
}

bool AttentionParams::has_compressed_mask() const {
  return mode != SparseMode::kMaskInBand && mode != SparseMode::kMask &&
         mode != SparseMode::kPrefix;
}

}  // namespace foothill::vendor_ops
