// DeepSeek's sparse attention: an indexer picks each query's keys, and attention sees only those.
// Sources: Ascend/op-plugin, the manual's pages and the formulas in the tests of
// npu_lightning_indexer, npu_quant_lightning_indexer and npu_kv_quant_sparse_flash_attention.

#include <ATen/ops/cat.h>
#include <ATen/ops/tensor.h>

#include <algorithm>
#include <limits>

#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"
#include "vendor_ops/inference/sparse_limits.h"
#include "vendor_ops/inference/sparse_requests.h"
#include "vendor_ops/matmul/product.h"

namespace foothill::vendor_ops {
namespace {

bool is_quantized_indexer(const Arguments& args) {
  return args.find("key_dequant_scale") != nullptr;
}

Shapes infer_indexer(const Arguments& args) {
  const at::Tensor query = args.tensor("query");
  require(args, query.dim() >= 3, "query should have three or four dimensions");
  require(args, args.integer("sparse_count") > 0, "sparse_count should be positive");
  Shape indices(query.sym_sizes().slice(0, query.dim() - 2), at::kInt);
  indices.sizes.insert(indices.sizes.end(), {1, args.integer("sparse_count")});
  if (is_quantized_indexer(args)) {
    return {indices};
  }
  return {indices, args.flag("return_value") ? Shape(indices.sizes, query.scalar_type())
                                             : Shape({0}, query.scalar_type())};
}

void validate_indexer(Arguments& args) {
  SparseRequests::validate(args);
  const at::Tensor query = args.tensor("query");
  const at::Tensor key = args.tensor("key");
  const c10::IntArrayRef heads = query.sizes().slice(0, query.dim() - 1);
  require(args, key.size(-1) == query.size(-1), "the heads of query and key should have one width");
  require_shape(args, "weights", heads);
  require_dtype(args, "key", {query.scalar_type()});
  if (is_quantized_indexer(args)) {
    refuse_small_floats(args, {query}, {"query_dtype", "key_dtype"});
    require_dtype(args, "query", {at::kChar});
    require_one_of(args, "query_quant_mode", {0});
    require_one_of(args, "key_quant_mode", {0});
    require_shape(args, "query_dequant_scale", heads);
    require_shape(args, "key_dequant_scale", key.sizes().slice(0, key.dim() - 1));
    check_floats(args, "weights");
  } else {
    check_halves(args, "query");
  }
  limit_indexer(args);
}

/// A key's score is the weighted sum over the query's heads of `relu(q·k)`.
Tensors lightning_indexer(const Arguments& args) {
  const SparseRequests requests(args);
  const bool is_quantized = is_quantized_indexer(args);
  const at::Tensor query = upcast(args.tensor("query"));
  at::Tensor weights = args.tensor("weights").to(query.scalar_type());
  if (is_quantized) {
    weights = weights.mul(args.tensor("query_dequant_scale")).to(query.scalar_type());
  }
  const std::vector<c10::SymInt> shape = infer_indexer(args)[0].sizes;
  const at::Tensor indices = query.new_full_symint(shape, -1, at::kInt);
  const at::Tensor values = query.new_full_symint(shape, -std::numeric_limits<double>::infinity());
  for (const Request& request : requests.all()) {
    if (request.queries == 0) {
      continue;
    }
    const at::Tensor keys = requests.keys_of("key", request.batch).to(query.scalar_type());
    const at::Tensor key_scales =
        is_quantized ? requests.keys_of("key_dequant_scale", request.batch).flatten()
                     : at::Tensor();
    for (std::int64_t row = 0; row < request.queries; ++row) {
      const auto row_of = [&](const at::Tensor& tensor) {
        return requests.queries_of(tensor, request)[row];
      };
      const std::int64_t visible = requests.visible_keys(request, row);
      const at::Tensor scores =
          keys.narrow(0, 0, visible).mm(row_of(query).t()).relu_().mv(row_of(weights));
      if (is_quantized) {
        scores.mul_(key_scales.narrow(0, 0, visible));
      }
      const auto [sorted, order] = scores.sort(/*stable=*/true, 0, /*descending=*/true);
      const std::int64_t kept = std::min(visible, indices.size(-1));
      row_of(indices).narrow(1, 0, kept).copy_(order.narrow(0, 0, kept));
      row_of(values).narrow(1, 0, kept).copy_(sorted.narrow(0, 0, kept));
    }
  }
  if (is_quantized) {
    return {indices};
  }
  return {indices, args.flag("return_value") ? values : values.new_empty({0})};
}

/// A cached token is bytes: its latent part in int8, its rope part in the dtype of the query, and
/// a float32 scale for each tile of the first. The latent part is also its value.
struct PackedLatent {
  explicit PackedLatent(const Arguments& args)
      : dtype(args.tensor("query").scalar_type()),
        width(args.tensor("query").size(-1) - args.integer("rope_head_dim")),
        rope_bytes(args.integer("rope_head_dim") * args.tensor("query").element_size()),
        tile(args.integer("tile_size")) {}

  std::int64_t bytes() const {
    return width + rope_bytes + (width / tile * std::int64_t{sizeof(float)});
  }

  /// From rows of bytes to keys in float32.
  at::Tensor unpack(const at::Tensor& rows) const {
    const auto field = [&](std::int64_t first, std::int64_t end, at::ScalarType type) {
      return rows.slice(1, first, end).clone(at::MemoryFormat::Contiguous).view(type);
    };
    const at::Tensor scales =
        field(width + rope_bytes, bytes(), at::kFloat).repeat_interleave(tile, 1);
    // The card rounds the latent part to the dtype of the query.
    return upcast(at::cat(
        {scales.mul_(rows.narrow(1, 0, width)).to(dtype), field(width, width + rope_bytes, dtype)},
        1));
  }

  at::ScalarType dtype;
  std::int64_t width;
  std::int64_t rope_bytes;
  std::int64_t tile;
};

Shapes infer_sparse_attention(const Arguments& args) {
  Shape shape(args.tensor("query"));
  require(args, shape.sizes.size() >= 3 && shape.sizes.back() > args.integer("rope_head_dim"),
          "query should have three or four dimensions, and be wider than rope_head_dim");
  shape.sizes.back() = shape.sizes.back() - args.integer("rope_head_dim");
  return {shape};
}

void validate_sparse_attention(Arguments& args) {
  SparseRequests::validate(args);
  const at::Tensor query = args.tensor("query");
  refuse_small_floats(args, {args.tensor("key")}, {"key_dtype", "value_dtype"});
  check_halves(args, "query");
  require_dtype(args, "key", {at::kChar});
  require_dtype(args, "value", {at::kChar});
  for (const std::string_view name : {"key_quant_mode", "value_quant_mode", "attention_mode"}) {
    require_one_of(args, name, {2});
  }
  require_one_of(args, "quant_scale_repo_mode", {1});
  limit(args, args["sinks"].isNone() || runs_on(only_950()), "only the Ascend 950 takes sinks");
  not_implemented_with(args, {"sinks"});
  require(args, args.integer("sparse_block_size") > 0, "sparse_block_size should be positive");
  const PackedLatent latent(args);
  require(args, latent.tile > 0 && latent.rope_bytes > 0 && latent.width % latent.tile == 0,
          "rope_head_dim should be positive, and the rest of a head a multiple of tile_size");
  require(args, args.tensor("key").size(-1) == latent.bytes(), "a token of key should have ",
          latent.bytes(), " bytes: its int8 part, its rope part, and its scales, but has ",
          args.tensor("key").size(-1));
  std::vector<std::int64_t> shape = query.sizes().vec();
  shape.end()[-2] = 1;
  shape.back() =
      args.tensor("sparse_indices").dim() > 0 ? args.tensor("sparse_indices").size(-1) : 0;
  require_shape(args, "sparse_indices", shape);
  check_indices(args, "sparse_indices", at::kInt);
  limit_sparse_attention(args);
}

/// The keys in the picked blocks, of the `visible` first. A negative block ends the list.
at::Tensor picked_keys(const at::Tensor& blocks, std::int64_t block_size, std::int64_t visible) {
  std::vector<std::int64_t> keys;
  for (const std::int64_t block : to_integers(blocks)) {
    if (block < 0) {
      break;
    }
    for (std::int64_t key = block * block_size; key < std::min(visible, (block + 1) * block_size);
         ++key) {
      keys.push_back(key);
    }
  }
  return at::tensor(keys);
}

Tensors sparse_attention(const Arguments& args) {
  const SparseRequests requests(args);
  const PackedLatent latent(args);
  const at::Tensor query = upcast(args.tensor("query"));
  const at::Tensor result = query.new_zeros_symint(infer_sparse_attention(args)[0].sizes);
  for (const Request& request : requests.all()) {
    if (request.queries == 0) {
      continue;
    }
    const at::Tensor tokens = requests.keys_of("key", request.batch);
    for (std::int64_t row = 0; row < request.queries; ++row) {
      const auto row_of = [&](const at::Tensor& tensor) {
        return requests.queries_of(tensor, request)[row];
      };
      const at::Tensor picked =
          picked_keys(row_of(args.tensor("sparse_indices")), args.integer("sparse_block_size"),
                      requests.visible_keys(request, row));
      if (picked.numel() > 0) {
        const at::Tensor keys = latent.unpack(tokens.index_select(0, picked));
        const at::Tensor weights =
            row_of(query).mm(keys.t()).mul_(args.number("scale_value")).softmax(1);
        row_of(result).copy_(weights.mm(keys.narrow(1, 0, latent.width)));
      }
    }
  }
  return {result};
}

// NOLINTBEGIN(readability-redundant-parentheses): it misreads reference template parameters.
template <const std::string_view& Op, const std::string_view& Name>
rules::Selection sparse_blocks(c10::ArrayRef<c10::IValue> values) {
  const Arguments args = arguments_of(Op, values);
  return SparseRequests(args).blocks_of(Name);
}
// NOLINTEND(readability-redundant-parentheses)

constexpr std::string_view kIndexer = "npu_lightning_indexer";
constexpr std::string_view kQuantIndexer = "npu_quant_lightning_indexer";
constexpr std::string_view kSparseAttention = "npu_kv_quant_sparse_flash_attention";
constexpr std::string_view kSparseKeys = "key";
constexpr std::string_view kSparseKeyScales = "key_dequant_scale";

void define_sparse_attention() {
  define({
      .schema = "npu_lightning_indexer(Tensor query, Tensor key, Tensor weights, *, "
                "Tensor? actual_seq_lengths_query=None, Tensor? actual_seq_lengths_key=None, "
                "Tensor? block_table=None, str layout_query='BSND', str layout_key='BSND', "
                "int sparse_count=2048, int sparse_mode=3, int pre_tokens=9223372036854775807, "
                "int next_tokens=9223372036854775807, bool return_value=False) -> (Tensor, "
                "Tensor)",
      .doc = "For each query, its `sparse_count` keys with the largest weighted sum of `relu(q·k)` "
             "over its heads, padded with -1. Then those sums, if asked for.",
      .chips = a2_and_later(),
      .infer = infer_indexer,
      .validate = validate_indexer,
      .compute = lightning_indexer,
      .accesses = rules::Op().indexes("key", sparse_blocks<kIndexer, kSparseKeys>),
  });
  define({
      .schema = "npu_quant_lightning_indexer(Tensor query, Tensor key, Tensor weights, "
                "Tensor query_dequant_scale, Tensor key_dequant_scale, int query_quant_mode, "
                "int key_quant_mode, *, Tensor? actual_seq_lengths_query=None, "
                "Tensor? actual_seq_lengths_key=None, Tensor? block_table=None, "
                "str layout_query='BSND', str layout_key='BSND', int sparse_count=2048, "
                "int sparse_mode=3, int pre_tokens=9223372036854775807, "
                "int next_tokens=9223372036854775807, int? query_dtype=None, "
                "int? key_dtype=None) -> Tensor",
      .doc = "The keys that `npu_lightning_indexer` picks, for queries and keys in int8.",
      .chips = a2_and_later(),
      .infer = infer_indexer,
      .validate = validate_indexer,
      .compute = lightning_indexer,
      .accesses = rules::Op()
                      .indexes("key", sparse_blocks<kQuantIndexer, kSparseKeys>)
                      .indexes("key_dequant_scale", sparse_blocks<kQuantIndexer, kSparseKeyScales>),
  });
  define({
      .schema = "npu_kv_quant_sparse_flash_attention(Tensor query, Tensor key, Tensor value, "
                "Tensor sparse_indices, float scale_value, int key_quant_mode, "
                "int value_quant_mode, *, Tensor? key_dequant_scale=None, "
                "Tensor? value_dequant_scale=None, Tensor? block_table=None, "
                "Tensor? actual_seq_lengths_query=None, Tensor? actual_seq_lengths_kv=None, "
                "int sparse_block_size=1, str layout_query='BSND', str layout_kv='BSND', "
                "int sparse_mode=3, int pre_tokens=9223372036854775807, "
                "int next_tokens=9223372036854775807, int attention_mode=0, "
                "int quant_scale_repo_mode=1, int tile_size=128, int rope_head_dim=64, "
                "int? key_dtype=None, int? value_dtype=None, Tensor? sinks=None) -> Tensor",
      .doc = "Latent attention of each query over the keys that `sparse_indices` picks from an "
             "int8 cache, whose tokens hold their own scales and are also the values.",
      .chips = a2_and_later(),
      .infer = infer_sparse_attention,
      .validate = validate_sparse_attention,
      .compute = sparse_attention,
      .accesses = rules::Op()
                      .indexes("key", sparse_blocks<kSparseAttention, kSparseKeys>)
                      .touches("value", rules::Extent::kNone),
  });
}

const Registration kSparseAttentionOps(define_sparse_attention);

}  // namespace
}  // namespace foothill::vendor_ops
