// Source: Ascend/op-plugin, op_plugin/ops/opapi/GatherPaKvCacheKernelNpuOpApi.cpp, and the formula
// in test/test_custom_ops/test_npu_gather_pa_kv_cache.py.

#include <algorithm>
#include <numeric>

#include "vendor_ops/cache/paged.h"
#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"

namespace foothill::vendor_ops {
namespace {

PagedCache gather_source(const Arguments& args, bool is_value) {
  return PagedCache::for_tokens_like(args, is_value ? "value_cache" : "key_cache",
                                     args.tensor(is_value ? "value" : "key").sizes().slice(1));
}

void validate_gather_from_cache(Arguments& args) {
  require_rank(args, "block_tables", 2);
  const std::int64_t requests = args.tensor("block_tables").size(0);
  require_shape(args, "seq_lens", {requests + (args.flag("is_seq_lens_cumsum") ? 1 : 0)});
  require_shape(args, "seq_offset", {requests});
  for (const std::string_view name : {"block_tables", "seq_lens", "seq_offset"}) {
    require_dtype(args, name, {at::kInt, at::kLong});
    // Source: hicann/ops-transformer, aclnn_gather_pa_kv_cache.cpp and gather_pa_kv_cache_def.cpp.
    limit_dtype(args, name, {args.tensor("block_tables").scalar_type()});
  }
  for (const bool is_value : {false, true}) {
    const std::string_view name = is_value ? "value" : "key";
    require(args, args.tensor(name).dim() >= 2, name, " should have a row for each token");
    const PagedCache cache = gather_source(args, is_value);
    cache.require_rows(args, name);
    require_dtype(args, name, {cache.tokens().scalar_type()});
    limit_cache_dtype(args, name);
  }
}

/// The tokens of one request that are copied, and the first row that they go to.
struct GatheredRun {
  std::int64_t first;
  std::int64_t count;
  std::int64_t row;
};

/// An offset counts only in whole blocks, and the copy stops where the target is full.
std::vector<GatheredRun> gathered_runs(const Arguments& args, bool is_value,
                                       std::int64_t block_size) {
  std::vector<std::int64_t> lengths = args.integers("seq_lens");
  if (args.flag("is_seq_lens_cumsum")) {
    std::adjacent_difference(lengths.begin(), lengths.end(), lengths.begin());
    lengths.erase(lengths.begin());
  }
  const std::vector<std::int64_t> offsets = args.integers("seq_offset");
  const std::int64_t rows = args.tensor(is_value ? "value" : "key").size(0);
  std::vector<GatheredRun> runs;
  std::int64_t row = 0;
  for (std::size_t request = 0; request < lengths.size(); ++request) {
    const std::int64_t offset = offsets.empty() ? 0 : offsets[request];
    const std::int64_t count = std::clamp<std::int64_t>(lengths[request], 0, rows - row);
    runs.push_back({.first = offset / block_size * block_size, .count = count, .row = row});
    row += count;
  }
  return runs;
}

Tensors gather_from_cache(const Arguments& args) {
  const BlockTable table(args.tensor("block_tables"));
  for (const bool is_value : {false, true}) {
    const PagedCache cache = gather_source(args, is_value);
    const at::Tensor target = args.tensor(is_value ? "value" : "key");
    std::int64_t request = 0;
    for (const GatheredRun& run : gathered_runs(args, is_value, cache.block_size())) {
      require(args, run.first >= 0, "seq_offset should not be negative");
      const at::Tensor rows = target.narrow(0, run.row, run.count);
      const at::Tensor loaded = rows.contiguous();
      cache.load(args, table.row(request++), run.first, loaded);
      rows.copy_(loaded);
    }
  }
  return {};
}

template <bool IsValue>
rules::Selection gathered_blocks(c10::ArrayRef<c10::IValue> values) {
  const Arguments args = arguments_of("npu_gather_pa_kv_cache", values);
  const BlockTable table(args.tensor("block_tables"));
  const PagedCache cache = gather_source(args, IsValue);
  std::vector<std::int64_t> blocks;
  std::int64_t request = 0;
  for (const GatheredRun& run : gathered_runs(args, IsValue, cache.block_size())) {
    cache.list_blocks(table.row(request++), run.first, run.count, blocks);
  }
  return whole_blocks(blocks);
}

void define_gather_from_cache() {
  define({
      .schema = "npu_gather_pa_kv_cache(Tensor key_cache, Tensor value_cache, Tensor block_tables, "
                "Tensor seq_lens, Tensor(a!) key, Tensor(b!) value, *, Tensor? seq_offset=None, "
                "bool is_seq_lens_cumsum=False) -> ()",
      .doc = "Copies each request's tokens from two paged caches into `key` and `value`, one "
             "request after the other.",
      .chips = a2_and_later(),
      .validate = validate_gather_from_cache,
      .compute = gather_from_cache,
      .accesses = rules::Op()
                      .indexes("key_cache", gathered_blocks<false>)
                      .indexes("value_cache", gathered_blocks<true>),
  });
}

const Registration kGatherFromCache(define_gather_from_cache);

}  // namespace
}  // namespace foothill::vendor_ops
