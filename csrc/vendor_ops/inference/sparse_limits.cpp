// Sources: the manual's pages, and the copies of the vendor's kernels in vllm-project/vllm-ascend,
// csrc/attention/{lightning_indexer,lightning_indexer_quant,kv_quant_sparse_flash_attention}/op_host.

#include "vendor_ops/inference/sparse_limits.h"

#include <limits>

#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"
#include "vendor_ops/framework/manual.h"

namespace foothill::vendor_ops {
namespace {

/// On every chip. Source: op-plugin's wrappers of the three ops.
void limit_empty_input(const Arguments& args) {
  for (const std::string_view name : {"query", "key"}) {
    limit(args, args.tensor(name).numel() > 0, "Tensor ", name, " is empty.");
  }
}

void limit_sparse_keys(const Arguments& args) {
  for (const std::string_view name : {"pre_tokens", "next_tokens"}) {
    limit(args, args.integer(name) == std::numeric_limits<std::int64_t>::max(), "input attr ", name,
          " only supported INT64_MAX. This op has no sliding window.");
  }
  if (!args["block_table"].isNone()) {
    const std::int64_t size = args.tensor("key").size(1);
    limit(args, size % 16 == 0 && size <= 1024,
          "input key's block_size must be a multiple of 16 and belong to (0, 1024], but now is ",
          size, ".");
  }
}

}  // namespace

void limit_indexer(const Arguments& args) {
  limit_empty_input(args);
  if (runs_on(only_950())) {
    return;
  }
  const at::Tensor query = args.tensor("query");
  const std::int64_t heads = query.size(-2);
  const std::int64_t count = args.integer("sparse_count");
  if (query.scalar_type() == at::kChar) {
    for (const std::string_view name : {"weights", "query_dequant_scale", "key_dequant_scale"}) {
      limit_dtype(args, name, {at::kHalf});
    }
    limit(args, count <= 2048, "input attr sparse_count must > 0 and <= 2048, but got ", count);
    manual_says(args, heads <= 64, "query has at most 64 heads");
  } else {
    limit_dtype(args, "weights", {query.scalar_type(), at::kFloat});
    limit(args, count <= 2048 || count % 1024 == 0,
          "when sparse_count > 2048, sparse_count must be an integer multiple of 1024, but got ",
          count);
    limit(args, heads <= 64, "N1 is ", heads,
          ", but N1 must be no greater than 64. These are the heads of query.");
  }
  limit(args, query.size(-1) == 128,
        "input query's last dim head_dim only support 128, but now is ", query.size(-1), ".");
  limit_sparse_keys(args);
}

void limit_sparse_attention(const Arguments& args) {
  limit_empty_input(args);
  if (runs_on(only_950())) {
    return;
  }
  const at::Tensor query = args.tensor("query");
  limit(args, is_power_of_two_up_to(query.size(-2), 128),
        "group num should be in 1, 2, 4, 8, 16, 32, 64, 128, but query has ", query.size(-2),
        " heads.");
  limit(args, query.size(-1) == 576, "q_head_dim only support 576, but got ", query.size(-1));
  limit(args, args.integer("tile_size") == 128, "tile_size should be 128.");
  limit(args, args.integer("rope_head_dim") == 64, "rope_head_dim should be 64.");
  limit(args, is_power_of_two_up_to(args.integer("sparse_block_size"), 16),
        "sparse_block_size should be in 1, 2, 4, 8, 16, but got ",
        args.integer("sparse_block_size"));
  limit_sparse_keys(args);
}

}  // namespace foothill::vendor_ops
