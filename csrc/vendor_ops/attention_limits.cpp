// Source: hicann/ops-transformer, attention/flash_attention_score/op_host.

#include <ATen/ExpandUtils.h>

#include <algorithm>

#include "vendor_ops/attention_call.h"
#include "vendor_ops/checks.h"

namespace foothill::vendor_ops {
namespace {

constexpr std::int64_t kWidestHead = 768;
constexpr std::int64_t kCompressedSide = 2048;
constexpr std::int64_t kCompressedPrefixRows = 3072;
constexpr std::int64_t kAlibiRows = 1024;
/// The corner of a compressed mask whose values are checked.
constexpr std::int64_t kCheckedSide = 128;

void admit_compressed_mask(const Arguments& args, const AttentionCall& call) {
  const bool has_prefix = call.mode == SparseMode::kCompressedPrefix;
  const std::int64_t rows = has_prefix ? kCompressedPrefixRows : kCompressedSide;
  limit(args, call.mask.size(-2) == rows && call.mask.size(-1) == kCompressedSide, "In the ",
        has_prefix ? "prefix " : "", "attenmask compression, please set the atten_mask_shape to [",
        rows, ",", kCompressedSide, "]. It is ", call.mask.sizes(), ", with sparse_mode ",
        args.integer("sparse_mode"), ".");
}

void admit_full_mask(const Arguments& args, const AttentionCall& call) {
  const c10::IntArrayRef shape = call.mask.sizes();
  const std::int64_t batch = std::ssize(call.sequences);
  const std::int64_t queries = call.most_queries;
  const std::int64_t keys = call.most_keys;
  const auto is = [&](c10::IntArrayRef other) { return shape == other; };
  if (is({queries, keys}) || is({1, 1, queries, keys}) || is({batch, 1, queries, keys}) ||
      is({batch, call.heads, queries, keys}) || is({call.query.size(2), call.key.size(2)})) {
    return;
  }
  const std::string message = c10::str(
      "get unsupported atten_mask shape, the shape is ", shape, ". B=[", batch, "], N=[",
      call.heads, "], Sq=[", queries, "], Skv=[", keys,
      "], supported atten_mask shape can be [B, N, Sq, Skv], [B, 1, Sq, Skv], [1, 1, Sq, Skv] and "
      "[Sq, Skv].");
  require(args, at::is_expandable_to(shape, {batch, call.heads, queries, keys}), message);
  limit(args, false, message, " The card does not broadcast it: expand it first.");
}

void admit_mask(const Arguments& args, const AttentionCall& call) {
  require_dtype(args, "atten_mask", {at::kBool, at::kByte});
  if (call.has_compressed_mask()) {
    require(args, call.mask.dim() == 2 || call.mask.dim() == 4,
            "atten mask dim should be 2 or 4, but got ", call.mask.dim());
    admit_compressed_mask(args, call);
  } else {
    admit_full_mask(args, call);
  }
  const bool is_empty = std::ranges::any_of(
      call.sequences, [](const Sequence& sequence) { return sequence.from > sequence.to; });
  limit(args, !is_empty, "PreTokens[", args.integer("pre_tockens"), "] and nextTokens[",
        args.integer("next_tockens"), "] config error, there is no valid data block.");
}

void admit_bias(const Arguments& args, const AttentionCall& call, const at::Tensor& pse) {
  lack(args, call.layout == Layout::kTND, "pse with input_layout TND");
  lack(args, pse.dim() == 4 && pse.size(2) == kAlibiRows && call.most_queries > kAlibiRows,
       "a compressed ALiBi pse");
  const std::string message =
      c10::str("get unsupported pse shape, the shape is ", pse.sizes(),
               ". It can be [B, N, Sq, Skv], with 1 for B or for Sq, and that is ",
               c10::IntArrayRef{call.query.size(0), call.heads, call.most_queries, call.most_keys});
  require(args,
          at::is_expandable_to(pse.sizes(),
                               {call.query.size(0), call.heads, call.most_queries, call.most_keys}),
          message);
  limit(args, pse.dim() == 4 && pse.size(1) == call.heads && pse.size(3) == call.most_keys,
        message);
  limit_dtype(args, "pse", {call.query.scalar_type()});
}

}  // namespace

void admit_attention_call(const Arguments& args, const AttentionCall& call) {
  admit_floats(args, "query");
  limit_dtype(args, "key", {call.query.scalar_type()});
  limit_dtype(args, "value", {call.query.scalar_type()});
  const std::int64_t width = call.key.size(3);
  limit(args, width <= kWidestHead, "Head dim must <= ", kWidestHead, ", but got ", width);
  limit(args, width >= call.value.size(3), "only support kD >= vD, but got kD=", width,
        " vD=", call.value.size(3));
  if (call.mask.defined()) {
    admit_mask(args, call);
  }
  if (const at::Tensor pse = args.tensor("pse"); pse.defined()) {
    admit_bias(args, call, pse);
  }
  require_shape(args, "sink", {call.heads});
  limit_dtype(args, "sink", {at::kFloat});
  if (args.tensor("padding_mask").defined()) {
    TORCH_WARN_ONCE(args.op(), ": the card does not support padding_mask, so it has no effect.");
  }
}

/// The card takes the edge of the window from the mask's values, and says nothing if they are
/// wrong. Foothill takes it from the mode, so without this it would hide the mistake.
void limit_compressed_mask(const Arguments& args, const AttentionCall& call) {
  const auto has_edge = [](const Sequence& sequence) {
    return std::max(sequence.to + 1, sequence.prefix) < sequence.keys;
  };
  if (!runtime::limits::enforced() || !call.has_compressed_mask() ||
      std::ranges::none_of(call.sequences, has_edge)) {
    return;
  }
  const std::int64_t side = std::min(
      {kCheckedSide, call.most_queries, call.most_keys, call.mask.size(-2), call.mask.size(-1)});
  const at::Tensor corner = call.mask.narrow(-2, 0, side).narrow(-1, 0, side).to(at::kBool);
  limit(args, corner.equal(corner.new_ones(corner.sizes()).triu_(1)), "sparse_mode ",
        args.integer("sparse_mode"),
        " needs a mask that is True just above the diagonal, where keys are excluded. With this "
        "atten_mask a card computes something else. Use torch.ones(2048, 2048).triu(1).bool().");
}

}  // namespace foothill::vendor_ops
