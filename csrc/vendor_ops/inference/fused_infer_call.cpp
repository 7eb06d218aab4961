// Sources: Ascend/op-plugin, op_plugin/ops/opapi/FusedInferAttentionScoreKernelNpuOpApi.cpp, and
// docs/zh/custom_APIs/torch_npu/torch_npu-npu_fused_infer_attention_score.md and its _v2.

#include "vendor_ops/inference/fused_infer_call.h"

#include <algorithm>

#include "vendor_ops/framework/checks.h"

namespace foothill::vendor_ops {
namespace {

// The values of `sparse_mode`.
constexpr std::int64_t kMaskInWindow = 0;
constexpr std::int64_t kCausalFromStart = 2;
constexpr std::int64_t kCausalFromEnd = 3;
constexpr std::int64_t kBandFromEnd = 4;

// The modes of dequantization for keys and values.
constexpr std::int64_t kScaledByChannel = 0;
constexpr std::int64_t kScaledByToken = 1;
constexpr std::int64_t kScaledByHead = 2;

std::int64_t integer_among(const Arguments& args, std::initializer_list<std::string_view> names) {
  const std::string_view name = name_among(args, names);
  return name.empty() ? 0 : args.integer(name);
}

std::int64_t query_heads_of(const Arguments& args) {
  const std::int64_t heads = integer_among(args, {"num_heads", "num_query_heads"});
  require(args, heads > 0, "num_heads should be greater than 0, but the actual value is ", heads);
  return heads;
}

std::int64_t key_heads_of(const Arguments& args) {
  const std::int64_t heads = args.integer("num_key_value_heads");
  require(args, heads >= 0, "num_key_value_heads should not be negative, but got ", heads);
  return heads == 0 ? query_heads_of(args) : heads;
}

bool wants_lse(const Arguments& args) {
  const std::string_view name = name_among(args, {"softmax_lse_flag", "return_softmax_lse"});
  return !name.empty() && args.flag(name);
}

/// A layout's axes in terms of "BSND", which has every one of them.
std::string spelled_out(std::string_view layout) {
  std::string axes = layout.find('B') == layout.npos ? "B" : "";
  for (const char axis : layout) {
    axes += axis == 'H' ? "ND" : std::string(1, axis == 'T' ? 'S' : axis);
  }
  return axes;
}

at::Tensor reorder_axes(const at::Tensor& tensor, std::string_view from, std::string_view to) {
  at::DimVector order;
  for (const char axis : to) {
    order.push_back(static_cast<std::int64_t>(from.find(axis)));
  }
  return tensor.permute(order);
}

/// The argument as `[batch, tokens, heads, width]`.
at::Tensor in_bsnd(const Arguments& args, std::string_view name, std::string_view layout,
                   std::int64_t heads) {
  at::Tensor tensor = args.tensor(name);
  require_rank(args, name, std::ssize(layout));
  if (layout == "BSH") {
    require(args, tensor.size(2) % heads == 0, "the last dimension of ", name, " is ",
            tensor.size(2), ", which is not a multiple of its ", heads, " heads");
    return tensor.unflatten(2, {heads, tensor.size(2) / heads});
  }
  return reorder_axes(tensor.dim() == 3 ? tensor.unsqueeze(0) : tensor, spelled_out(layout),
                      "BSND");
}

TokenSource token_source(const Arguments& args, const InferAttention& call, std::string_view name,
                         std::string_view layout) {
  TokenSource source;
  if (call.block_table.defined()) {
    source.paged = PagedCache(args, name, PagedCache::PlaceAxis::kLastButOne);
  } else {
    source.dense = in_bsnd(args, name, layout, call.key_heads);
  }
  return source;
}

/// `which` is 0 for the keys and 1 for the values, which is their order in `antiquant_scale`.
void read_dequantization(const Arguments& args, std::int64_t heads, int which,
                         TokenSource& source) {
  const bool is_key = which == 0;
  at::Tensor scale = is_key ? tensor_among(args, {"key_antiquant_scale", "dequant_scale_key"})
                            : tensor_among(args, {"value_antiquant_scale", "dequant_scale_value"});
  at::Tensor offset = is_key
                          ? tensor_among(args, {"key_antiquant_offset", "dequant_offset_key"})
                          : tensor_among(args, {"value_antiquant_offset", "dequant_offset_value"});
  std::int64_t mode = is_key ? integer_among(args, {"key_antiquant_mode", "key_quant_mode"})
                             : integer_among(args, {"value_antiquant_mode", "value_quant_mode"});
  if (const at::Tensor both = tensor_among(args, {"antiquant_scale"});
      both.defined() && !scale.defined()) {
    require(args, both.dim() > 0 && both.size(0) == 2,
            "antiquant_scale should have the scales of key and value along its first dimension");
    require_shape(args, "antiquant_offset", both.sizes());
    scale = both[which];
    offset = args["antiquant_offset"].isNone() ? offset : args.tensor("antiquant_offset")[which];
    mode = args.integer("antiquant_mode");
  }
  if (!scale.defined()) {
    return;
  }
  not_implemented_if(args, mode < kScaledByChannel || mode > kScaledByHead,
                     "a mode of dequantization other than 0, 1 and 2");
  source.is_scaled_by_token = mode == kScaledByToken;
  require(args,
          source.is_scaled_by_token ? scale.dim() >= 2
                                    : scale.numel() == 1 || scale.numel() % heads == 0,
          "a scale of shape ", scale.sizes(), " does not fit mode ", mode, " with ", heads,
          " heads");
  require(args, !offset.defined() || offset.sizes() == scale.sizes(),
          "the offset of a key or value should have the shape of its scale");
  source.scale = std::move(scale);
  source.offset = std::move(offset);
}

/// One length for each request, from a list that has that, or one for all, or is empty.
std::int64_t length_of(const Arguments& args, std::string_view name, c10::IntArrayRef lengths,
                       std::int64_t request, std::int64_t otherwise) {
  if (lengths.size() <= 1) {
    return lengths.empty() ? otherwise : lengths[0];
  }
  require(args, request < std::ssize(lengths), name, " has ", lengths.size(),
          " lengths, which are fewer than the requests");
  return lengths[request];
}

void read_requests(const Arguments& args, const InferLayout& layout, InferAttention& call) {
  const std::string_view query_name = name_among(args, {"actual_seq_lengths", "actual_seq_qlen"});
  const std::string_view key_name = name_among(args, {"actual_seq_lengths_kv", "actual_seq_kvlen"});
  const std::vector<std::int64_t> queries = args.integers(query_name);
  const std::vector<std::int64_t> keys = args.integers(key_name);
  const bool is_paged = call.block_table.defined();
  const bool is_empty = call.query.numel() == 0;
  require(args, !keys.empty() || is_empty || !(is_paged || layout.is_packed()), key_name,
          " is required with a block table, and in the layout TND");
  if (layout.is_packed()) {
    require(args, !queries.empty() || is_empty, query_name, " is required in the layout TND");
    Request request;
    for (std::int64_t index = 0; index < std::ssize(queries); ++index) {
      request.first_query += request.queries;
      request.queries = queries[index] - request.first_query;
      // The lengths of the keys are cumulative too, unless the keys are paged.
      request.first_key += is_paged ? 0 : request.keys;
      request.keys = length_of(args, key_name, keys, index, 0) - request.first_key;
      call.requests.push_back(request);
    }
    return;
  }
  const std::int64_t rows = call.query.size(1);
  const std::int64_t columns = is_paged ? 0 : call.key.dense.size(1);
  for (std::int64_t batch = 0; batch < call.query.size(0); ++batch) {
    call.requests.push_back({
        .batch = batch,
        .queries = rows == 1 ? 1 : length_of(args, query_name, queries, batch, rows),
        .keys = length_of(args, key_name, keys, batch, columns),
    });
  }
}

/// `mask` as `[requests or 1, heads or 1, queries, keys]`.
at::Tensor four_dimensional_mask(const Arguments& args, const at::Tensor& mask, bool is_decoding) {
  require(args, 2 <= mask.dim() && mask.dim() <= 4,
          "atten_mask should have 2, 3 or 4 dimensions, but its shape is ", mask.sizes());
  if (mask.dim() == 2) {
    return is_decoding ? mask.unsqueeze(1).unsqueeze(1) : mask.unsqueeze(0).unsqueeze(0);
  }
  return mask.dim() == 3 ? mask.unsqueeze(1) : mask;
}

void read_masks(const Arguments& args, const InferLayout& layout, InferAttention& call) {
  constexpr std::int64_t kTemplateSide = 2048;
  const at::Tensor mask = args.tensor("atten_mask");
  const std::int64_t mode = args.integer("sparse_mode");
  const auto bound = [&](std::string_view name) {
    return std::clamp(args.integer(name), -KeyWindow::kUnbounded, KeyWindow::kUnbounded);
  };
  // With one query a request, a card runs its decoding kernel, which has no sparse modes.
  const bool is_decoding =
      !layout.is_packed() && call.query.size(1) == 1 && !call.query_rope.defined();
  const bool is_template = mask.defined() && mask.dim() >= 2 && mask.size(-1) == kTemplateSide &&
                           mask.size(-2) == kTemplateSide;
  if (mode >= kCausalFromStart && (!is_decoding || is_template)) {
    // The mask is only a template of a triangle, which the kernel shifts.
    call.window = mode == kBandFromEnd
                      ? KeyWindow{.before = bound("pre_tokens"), .after = bound("next_tokens")}
                      : kCausalWindow;
    call.window.aligns_ends = mode >= kCausalFromEnd || is_decoding;
  } else if (mask.defined()) {
    call.excluded = four_dimensional_mask(args, mask, is_decoding && !is_template);
    if (mode == kMaskInWindow && !is_decoding) {
      call.window = {.before = bound("pre_tokens"), .after = bound("next_tokens")};
    }
  }
  require_rank(args, "pse_shift", 4);
  call.bias = args.tensor("pse_shift");
}

}  // namespace

std::string_view name_among(const Arguments& args, std::initializer_list<std::string_view> names) {
  const auto* found = std::ranges::find_if(
      names, [&](std::string_view name) { return args.find(name) != nullptr; });
  return found == names.end() ? "" : *found;
}

at::Tensor tensor_among(const Arguments& args, std::initializer_list<std::string_view> names) {
  const std::string_view name = name_among(args, names);
  return name.empty() ? at::Tensor() : args.tensor(name);
}

InferLayout::InferLayout(const Arguments& args) {
  require_one_of(args, "input_layout",
                 {"BSH", "BSND", "BNSD", "NSD", "TND", "NTD", "BNSD_BSND", "BSH_BNSD", "BSND_BNSD",
                  "NTD_TND", "BSH_NBSD", "BSND_NBSD", "BNSD_NBSD", "TND_NTD"});
  const std::string_view both = args.text("input_layout");
  input = both.substr(0, both.find('_'));
  output = both.substr(both.rfind('_') + 1);
}

Shapes fused_infer_shapes(const Arguments& args) {
  const InferLayout layout(args);
  const at::Tensor query = args.tensor("query");
  const at::Tensor value = args.tensor("value");
  require(args, query.dim() == std::ssize(layout.input),
          "query's dim should be consistent with that of Layout ", layout.input,
          ", but its shape is ", query.sym_sizes());
  if (tensor_among(args, {"block_table"}).defined()) {
    require(args, 3 <= value.dim() && value.dim() <= 5,
            "when Page Attention enabled, value's dim should be 3/4/5, but got ", value.dim());
  } else {
    require(args, value.dim() == query.dim(),
            "when Page Attention not enabled, value'dim should equal to query's dim!");
  }
  const bool has_merged_heads =
      tensor_among(args, {"block_table"}).defined() ? value.dim() == 3 : layout.input == "BSH";
  c10::SymInt width = value.sym_size(-1);
  if (has_merged_heads) {
    width = width / key_heads_of(args);
  } else if (value.dim() == 5) {
    width *= value.sym_size(2);
  }
  const auto shape_of = [&](std::string_view axes, const c10::SymInt& last, at::ScalarType dtype) {
    Shape shape({}, dtype);
    for (const char axis : axes) {
      if (axis == 'D' || axis == 'H') {
        shape.sizes.push_back(axis == 'D' ? last : last * query_heads_of(args));
      } else if (const std::size_t dim = layout.input.find(axis); dim != layout.input.npos) {
        shape.sizes.push_back(query.sym_size(static_cast<std::int64_t>(dim)));
      } else {
        shape.sizes.emplace_back(axis == 'N' ? query_heads_of(args) : 1);
      }
    }
    return shape;
  };
  const bool is_quantized = tensor_among(args, {"quant_scale2", "quant_scale_out"}).defined();
  return {shape_of(layout.output, width, is_quantized ? at::kChar : query.scalar_type()),
          wants_lse(args) ? shape_of(layout.is_packed() ? "TND" : "BNSD", 1, compute_dtype(query))
                          : Shape({0}, compute_dtype(query))};
}

InferAttention fused_infer_call(const Arguments& args) {
  const InferLayout layout(args);
  const std::int64_t heads = query_heads_of(args);
  InferAttention call;
  call.key_heads = key_heads_of(args);
  call.block_table = tensor_among(args, {"block_table"});
  call.query = in_bsnd(args, "query", layout.input, heads);
  require(args, call.query.size(2) == heads, "query has ", call.query.size(2),
          " heads in the layout ", layout.input, ", but the number of heads is given as ", heads);
  call.key = token_source(args, call, "key", layout.input);
  call.value = token_source(args, call, "value", layout.input);
  read_dequantization(args, call.key_heads, 0, call.key);
  read_dequantization(args, call.key_heads, 1, call.value);
  if (tensor_among(args, {"query_rope"}).defined()) {
    call.query_rope = in_bsnd(args, "query_rope", layout.input, heads);
  }
  if (tensor_among(args, {"key_rope"}).defined()) {
    call.key_rope = token_source(args, call, "key_rope", layout.input);
  }
  call.scale = args.number(name_among(args, {"scale", "softmax_scale", "scale_value"}));
  call.sinks = tensor_among(args, {"learnable_sink"});
  call.wants_lse = wants_lse(args);
  read_requests(args, layout, call);
  read_masks(args, layout, call);
  return call;
}

at::Tensor in_axis_order(const at::Tensor& tensor, std::string_view layout) {
  return reorder_axes(tensor, "BSND", spelled_out(layout));
}

}  // namespace foothill::vendor_ops
