// Source: hicann/ops-transformer, attention/flash_attention_score/op_host.

#include <ATen/ExpandUtils.h>

#include <algorithm>

#include "vendor_ops/attention/params.h"
#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/manual.h"

namespace foothill::vendor_ops {
namespace {

constexpr std::int64_t kMaxHeadDim = 768;
constexpr std::int64_t kCompressedSide = 2048;
constexpr std::int64_t kCompressedPrefixRows = 3072;
constexpr std::int64_t kAlibiRows = 1024;
/// The corner of a compressed mask whose values are checked.
constexpr std::int64_t kCheckedSide = 128;

void validate_compressed_mask(const Arguments& args, const AttentionParams& params) {
  const bool has_prefix = params.mode == SparseMode::kCompressedPrefix;
  const std::int64_t rows = has_prefix ? kCompressedPrefixRows : kCompressedSide;
  limit(args, params.mask.size(-2) == rows && params.mask.size(-1) == kCompressedSide, "In the ",
        has_prefix ? "prefix " : "", "attenmask compression, please set the atten_mask_shape to [",
        rows, ",", kCompressedSide, "]. It is ", params.mask.sizes(), ", with sparse_mode ",
        args.integer("sparse_mode"), ".");
}

void validate_full_mask(const Arguments& args, const AttentionParams& params) {
  const c10::IntArrayRef shape = params.mask.sizes();
  const std::int64_t batch = std::ssize(params.sequences);
  const std::int64_t queries = params.max_queries;
  const std::int64_t keys = params.max_keys;
  const auto is = [&](c10::IntArrayRef other) { return shape == other; };
  if (is({queries, keys}) || is({1, 1, queries, keys}) || is({batch, 1, queries, keys}) ||
      is({batch, params.heads, queries, keys}) || is({params.query.size(2), params.key.size(2)})) {
    return;
  }
  const std::string message = c10::str(
      "get unsupported atten_mask shape, the shape is ", shape, ". B=[", batch, "], N=[",
      params.heads, "], Sq=[", queries, "], Skv=[", keys,
      "], supported atten_mask shape can be [B, N, Sq, Skv], [B, 1, Sq, Skv], [1, 1, Sq, Skv] and "
      "[Sq, Skv].");
  require(args, at::is_expandable_to(shape, {batch, params.heads, queries, keys}), message);
  limit(args, false, message, " The card does not broadcast it: expand it first.");
}

/// Only the kernel for packed sequences refuses a window that leaves a query without keys.
/// Source: CheckPretokenAndNexttoken in flash_attention_score_tiling_general.cpp.
void limit_packed_windows(const Arguments& args, const AttentionParams& params) {
  const bool is_band = params.mode == SparseMode::kBand;
  if (params.layout != Layout::kTND ||
      (!is_band && params.mode != SparseMode::kCausalFromBottomRight) || runs_on(only_950())) {
    return;
  }
  limit(args, !is_band || args.integer("pre_tockens") >= 0, "pre_tokens[",
        args.integer("pre_tockens"), "] config error, has invalid data block.");
  for (const Sequence& sequence : params.sequences) {
    limit(args, sequence.to >= 0 || sequence.queries == 0 || sequence.keys == 0, "Batch[",
          sequence.index, "] s1[", sequence.queries, "] is larger than s2[", sequence.keys, "]",
          is_band ? " + next_tokens" : "",
          ", exist invalid row. In the layout TND, the window of each query must reach a key.");
  }
}

void validate_mask(const Arguments& args, const AttentionParams& params) {
  require_dtype(args, "atten_mask", {at::kBool, at::kByte});
  if (params.has_compressed_mask()) {
    require(args, params.mask.dim() == 2 || params.mask.dim() == 4,
            "atten mask dim should be 2 or 4, but got ", params.mask.dim());
    validate_compressed_mask(args, params);
  } else {
    validate_full_mask(args, params);
  }
  const bool is_empty = std::ranges::any_of(
      params.sequences, [](const Sequence& sequence) { return sequence.from > sequence.to; });
  limit(args, !is_empty, "PreTokens[", args.integer("pre_tockens"), "] and nextTokens[",
        args.integer("next_tockens"), "] config error, there is no valid data block.");
  limit_packed_windows(args, params);
}

void validate_bias(const Arguments& args, const AttentionParams& params, const at::Tensor& pse) {
  not_implemented_if(args, params.layout == Layout::kTND, "pse with input_layout TND");
  not_implemented_if(args,
                     pse.dim() == 4 && pse.size(2) == kAlibiRows && params.max_queries > kAlibiRows,
                     "a compressed ALiBi pse");
  const std::string message = c10::str(
      "get unsupported pse shape, the shape is ", pse.sizes(),
      ". It can be [B, N, Sq, Skv], with 1 for B or for Sq, and that is ",
      c10::IntArrayRef{params.query.size(0), params.heads, params.max_queries, params.max_keys});
  require(args,
          at::is_expandable_to(pse.sizes(), {params.query.size(0), params.heads, params.max_queries,
                                             params.max_keys}),
          message);
  limit(args, pse.dim() == 4 && pse.size(1) == params.heads && pse.size(3) == params.max_keys,
        message);
  limit_dtype(args, "pse", {params.query.scalar_type()});
}

}  // namespace

void validate_attention_params(const Arguments& args, const AttentionParams& params) {
  check_floats(args, "query");
  limit_dtype(args, "key", {params.query.scalar_type()});
  limit_dtype(args, "value", {params.query.scalar_type()});
  const std::int64_t width = params.key.size(3);
  limit(args, width <= kMaxHeadDim, "Head dim must <= ", kMaxHeadDim, ", but got ", width);
  limit(args, width >= params.value.size(3), "only support kD >= vD, but got kD=", width,
        " vD=", params.value.size(3));
  if (!params.is_for_sdpa) {
    manual_says(args, params.heads <= 256, "there are at most 256 heads");
    manual_says(args, args["actual_seq_qlen"].isNone() || params.sequences.size() <= 2048,
                "at most 2,048 sequences are packed");
    manual_says(args, args["prefix"].isNone() || params.sequences.size() <= 32,
                "with a prefix, the batch is at most 32");
  }
  if (params.mask.defined()) {
    validate_mask(args, params);
  }
  if (const at::Tensor pse = args.tensor("pse"); pse.defined()) {
    validate_bias(args, params, pse);
  }
  require_shape(args, "sink", {params.heads});
  limit_dtype(args, "sink", {at::kFloat});
  if (args.tensor("padding_mask").defined()) {
    TORCH_WARN_ONCE(args.op(), ": the card does not support padding_mask, so it has no effect.");
  }
}

/// The card takes the edge of the window from the mask's values, and says nothing if they are
/// wrong. Foothill takes it from the mode, so without this it would hide the mistake.
void limit_compressed_mask(const Arguments& args, const AttentionParams& params) {
  const auto has_edge = [](const Sequence& sequence) {
    return std::max(sequence.to + 1, sequence.prefix) < sequence.keys;
  };
  if (!runtime::limits::enforced() || !params.has_compressed_mask() || params.is_for_sdpa ||
      std::ranges::none_of(params.sequences, has_edge)) {
    return;
  }
  const std::int64_t side = std::min({kCheckedSide, params.max_queries, params.max_keys,
                                      params.mask.size(-2), params.mask.size(-1)});
  const at::Tensor corner = params.mask.narrow(-2, 0, side).narrow(-1, 0, side).to(at::kBool);
  limit(args, corner.equal(corner.new_ones(corner.sizes()).triu_(1)), "sparse_mode ",
        args.integer("sparse_mode"),
        " needs a mask that is True just above the diagonal, where keys are excluded. With this "
        "atten_mask a card computes something else. Use torch.ones(2048, 2048).triu(1).bool().");
}

}  // namespace foothill::vendor_ops
