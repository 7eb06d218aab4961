#include "vendor_ops/inference/sparse_requests.h"

#include <algorithm>

#include "vendor_ops/framework/checks.h"

namespace foothill::vendor_ops {
namespace {

constexpr std::string_view kPagedKeys = "PA_BSND";
constexpr std::string_view kQueryLengths = "actual_seq_lengths_query";

std::string_view key_layout_name(const Arguments& args) {
  return args.find("layout_key") != nullptr ? "layout_key" : "layout_kv";
}

std::string_view key_lengths_name(const Arguments& args) {
  return args.find("layout_key") != nullptr ? "actual_seq_lengths_key" : "actual_seq_lengths_kv";
}

}  // namespace

void SparseRequests::validate(const Arguments& args) {
  require_one_of(args, "layout_query", {"BSND", "TND"});
  require_one_of(args, key_layout_name(args), {args.text("layout_query"), kPagedKeys});
  require_one_of(args, "sparse_mode", {0, 3});
  const std::string& key_layout = args.text(key_layout_name(args));
  const bool is_packed = args.text("layout_query") == "TND";
  require_rank(args, "query", is_packed ? 3 : 4);
  require_rank(args, "key", key_layout == "TND" ? 3 : 4);
  require(args, args.tensor("key").size(-2) == 1, "key should have one head, but its shape is ",
          args.tensor("key").sizes());
  require(args, !is_packed || !args[kQueryLengths].isNone(), kQueryLengths,
          " is required in the layout TND");
  require(args, key_layout == "BSND" || !args[key_lengths_name(args)].isNone(),
          key_lengths_name(args), " is required in the layout ", key_layout);
  require(args, (key_layout == kPagedKeys) != args["block_table"].isNone(),
          "block_table goes with the layout PA_BSND");
  const std::int64_t requests =
      is_packed ? args.tensor(kQueryLengths).numel() : args.tensor("query").size(0);
  for (const std::string_view name : {kQueryLengths, key_lengths_name(args)}) {
    require_shape(args, name, {requests});
    check_indices(args, name, at::kInt);
  }
  require_rank(args, "block_table", 2);
  check_indices(args, "block_table", at::kInt);
  require(args,
          key_layout == "TND" ||
              args.tensor(key_layout == kPagedKeys ? "block_table" : "key").size(0) >= requests,
          "the keys should have a row for each of the ", requests, " requests");
}

SparseRequests::SparseRequests(const Arguments& args)
    : args_(args),
      has_packed_queries_(args.text("layout_query") == "TND"),
      key_layout_(args.text(key_layout_name(args))) {
  if (key_layout_ == kPagedKeys) {
    table_ = BlockTable(args.tensor("block_table"));
  }
  const at::Tensor query = args.tensor("query");
  const std::vector<std::int64_t> queries = args.integers(kQueryLengths);
  const std::vector<std::int64_t> keys = args.integers(key_lengths_name(args));
  Request request;
  for (std::int64_t index = 0; index < (has_packed_queries_ ? std::ssize(queries) : query.size(0));
       ++index) {
    request.batch = index;
    // Lengths in the layout TND are cumulative.
    request.first_query += has_packed_queries_ ? request.queries : 0;
    request.first_key += key_layout_ == "TND" ? request.keys : 0;
    request.queries = queries.empty() ? query.size(1) : queries[index] - request.first_query;
    request.keys = keys.empty() ? args.tensor("key").size(1) : keys[index] - request.first_key;
    require(args,
            request.queries >= 0 && request.keys >= 0 &&
                request.first_query + request.queries <= query.size(has_packed_queries_ ? 0 : 1),
            "the lengths ", c10::IntArrayRef(queries), " and ", c10::IntArrayRef(keys),
            " do not fit a query of shape ", query.sizes());
    requests_.push_back(request);
  }
}

at::Tensor SparseRequests::queries_of(const at::Tensor& tensor, const Request& request) const {
  return (has_packed_queries_ ? tensor : tensor[request.batch])
      .narrow(0, request.first_query, request.queries);
}

at::Tensor SparseRequests::keys_of(std::string_view name, std::int64_t index) const {
  const Request& request = requests_[index];
  const at::Tensor tensor = args_.tensor(name);
  if (key_layout_ != kPagedKeys) {
    return (key_layout_ == "TND" ? tensor : tensor[index])
        .narrow(0, request.first_key, request.keys)
        .flatten(1);
  }
  const PagedCache cache(args_, name, PagedCache::PlaceAxis::kSecond);
  const at::Tensor rows = tensor.new_empty({request.keys, cache.token_numel()});
  cache.load(args_, table_.row(index), 0, rows);
  return rows;
}

std::int64_t SparseRequests::visible_keys(const Request& request, std::int64_t query) const {
  const bool is_causal = args_.integer("sparse_mode") == 3;
  return is_causal ? std::max<std::int64_t>(0, request.keys - request.queries + query + 1)
                   : request.keys;
}

rules::Selection SparseRequests::blocks_of(std::string_view name) const {
  if (key_layout_ != kPagedKeys) {
    return {};
  }
  const PagedCache cache(args_, name, PagedCache::PlaceAxis::kSecond);
  std::vector<std::int64_t> blocks;
  for (const Request& request : requests_) {
    cache.list_blocks(table_.row(request.batch), 0, request.queries > 0 ? request.keys : 0, blocks);
  }
  return whole_blocks(blocks);
}

}  // namespace foothill::vendor_ops
