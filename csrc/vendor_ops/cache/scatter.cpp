// Ops that write tokens into a paged cache.
// Sources: Ascend/op-plugin, docs/zh/custom_APIs/torch_npu/torch_npu-npu_scatter_pa_kv_cache.md,
// op_plugin/ops/atb/ReshapeAndCachAtb.cpp, and their tests, in which a negative slot is skipped.

#include "vendor_ops/cache/paged.h"
#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"

namespace foothill::vendor_ops {
namespace {

/// The arguments that hold new tokens and their cache.
struct ScatterPair {
  std::string_view rows;
  std::string_view cache;
};
constexpr ScatterPair kScatteredKeys{.rows = "key", .cache = "key_cache"};
constexpr ScatterPair kScatteredValues{.rows = "value", .cache = "value_cache"};

std::vector<ScatterPair> scatter_pairs(const Arguments& args) {
  if (args.find("value") == nullptr) {
    return {kScatteredKeys};
  }
  return {kScatteredKeys, kScatteredValues};
}

std::string_view slots_name(const Arguments& args) {
  return args.find("slot_mapping") != nullptr ? "slot_mapping" : "slot_indices";
}

PagedCache scatter_target(const Arguments& args, const ScatterPair& pair) {
  if (args.find("cache_mode") == nullptr) {
    return PagedCache::for_tokens_like(args, pair.cache, args.tensor(pair.rows).sizes().slice(1));
  }
  const bool is_nz = args.text("cache_mode", "Norm") == "PA_NZ";
  return {args, pair.cache,
          is_nz ? PagedCache::PlaceAxis::kLastButOne : PagedCache::PlaceAxis::kSecond};
}

/// Source: hicann/ops-transformer, attention/scatter_pa_kv_cache/op_host/
/// scatter_pa_kv_cache_tiling.cpp.
void limit_scatter_on_a2(const Arguments& args, bool is_nz) {
  constexpr std::int64_t kTileBytes = 32;
  const at::Tensor key = args.tensor("key");
  const PagedCache keys = scatter_target(args, kScatteredKeys);
  const PagedCache values = scatter_target(args, kScatteredValues);
  limit(args, key.size(1) == args.tensor("value").size(1),
        "dim1 of key should be same as Value. They need equally many heads.");
  limit(args, keys.blocks() == values.blocks() && keys.block_size() == values.block_size(),
        "key_cache and value_cache should have the same number of blocks and block size");
  limit(args, key.size(0) <= keys.blocks() * keys.block_size(),
        "numBlocks * blockSize should larger than numTokens. The cache has ",
        keys.blocks() * keys.block_size(), " slots for ", key.size(0),
        " tokens, padding included.");
  for (const ScatterPair& pair : {kScatteredKeys, kScatteredValues}) {
    const at::Tensor cache = args.tensor(pair.cache);
    if (!is_nz) {
      limit(args, cache.sizes().slice(2) == args.tensor(pair.rows).sizes().slice(1), pair.cache,
            " should be [blocks, block_size, heads, width], with the heads and width of ",
            pair.rows, ", but its shape is ", cache.sizes());
    } else if (cache.element_size() <= 2) {  // The source has tiles for no wider dtype.
      limit(args, cache.size(-1) * cache.element_size() == kTileBytes, "lastDim of ", pair.cache,
            " should be ", kTileBytes / cache.element_size(),
            " for this dtype in the mode PA_NZ, but its shape is ", cache.sizes());
    }
  }
}

void validate_scatter_to_cache(Arguments& args) {
  not_implemented_with(args, {"compress_lens", "compress_seq_offsets", "seq_lens"});
  const bool has_mode = args.find("cache_mode") != nullptr;
  const bool is_nz = has_mode && args.text("cache_mode", "Norm") == "PA_NZ";
  if (has_mode) {
    require_one_of(args, "cache_mode", {"Norm", "PA_NZ"});
    // NZ caches may differ in dtype, unless only the values are int8.
    if (!is_nz || args.tensor("value").scalar_type() == at::kChar) {
      limit_dtype(args, "value", {args.tensor("key").scalar_type()});
    }
  }
  for (const ScatterPair& pair : scatter_pairs(args)) {
    require_rank(args, pair.rows, 3);
    require_shape(args, slots_name(args), {args.tensor(pair.rows).size(0)});
    limit_cache_dtype(args, pair.rows);
    require_dtype(args, pair.cache, {args.tensor(pair.rows).scalar_type()});
    scatter_target(args, pair).require_rows(args, pair.rows);
  }
  require_dtype(args, slots_name(args), {at::kInt, at::kLong});
  if (has_mode && !runs_on(only_950())) {
    limit_scatter_on_a2(args, is_nz);
  }
}

Tensors scatter_to_cache(const Arguments& args) {
  const std::vector<std::int64_t> slots = args.integers(slots_name(args));
  for (const ScatterPair& pair : scatter_pairs(args)) {
    scatter_target(args, pair).store(args, args.tensor(pair.rows), slots);
  }
  return {};
}

rules::Selection scattered_slots(const Arguments& args, const ScatterPair& pair) {
  return scatter_target(args, pair).at_slots(args.integers(slots_name(args)));
}

// NOLINTBEGIN(readability-redundant-parentheses): it misreads reference template parameters.
template <const std::string_view& Op, const ScatterPair& Pair>
rules::Selection scattered_slots_of(c10::ArrayRef<c10::IValue> values) {
  return scattered_slots(arguments_of(Op, values), Pair);
}

template <const std::string_view& Op>
rules::OpRecord scatters_to_both_caches() {
  return rules::Op()
      .indexes("key_cache", scattered_slots_of<Op, kScatteredKeys>)
      .indexes("value_cache", scattered_slots_of<Op, kScatteredValues>);
}
// NOLINTEND(readability-redundant-parentheses)

constexpr std::string_view kScatterKv = "npu_scatter_pa_kv_cache";
constexpr std::string_view kScatterOne = "npu_scatter_pa_cache.value";
constexpr std::string_view kReshapeAndCache = "_npu_reshape_and_cache";

void define_scatter_to_cache() {
  define({
      .schema = "npu_scatter_pa_kv_cache(Tensor key, Tensor value, Tensor(a!) key_cache, "
                "Tensor(b!) value_cache, Tensor slot_mapping, *, Tensor? compress_lens=None, "
                "Tensor? compress_seq_offsets=None, Tensor? seq_lens=None, "
                "str? cache_mode='PA_NZ') -> ()",
      .doc = "Writes each token's key and value to its slot of two paged caches. `cache_mode` is "
             "`'Norm'` for caches of shape `[blocks, block_size, heads, width]`.",
      .chips = a2_and_later(),
      .validate = validate_scatter_to_cache,
      .compute = scatter_to_cache,
      .accesses = scatters_to_both_caches<kScatterKv>(),
  });
  define({
      .schema = "npu_scatter_pa_cache.value(Tensor key, Tensor slot_mapping, *, "
                "Tensor? compress_lens=None, Tensor? compress_seq_offsets=None, "
                "Tensor? seq_lens=None, Tensor(a!) key_cache) -> Tensor(a!)",
      .doc = "Writes each token's key to its slot of a paged cache.",
      .chips = a2_and_later(),
      .validate = validate_scatter_to_cache,
      .compute = scatter_to_cache,
      .accesses = rules::Op().indexes("key_cache", scattered_slots_of<kScatterOne, kScatteredKeys>),
  });
  define({
      .schema = "_npu_reshape_and_cache(Tensor key, Tensor value, Tensor(a!) key_cache, "
                "Tensor(b!) value_cache, Tensor slot_indices) -> ()",
      .doc = "Writes each token's key and value to its slot of two paged caches, plain or NZ.",
      .chips = a2_and_later_or_310p(),
      .validate = validate_scatter_to_cache,
      .compute = scatter_to_cache,
      .accesses = scatters_to_both_caches<kReshapeAndCache>(),
  });
}

const Registration kScatterToCache(define_scatter_to_cache);

}  // namespace
}  // namespace foothill::vendor_ops
