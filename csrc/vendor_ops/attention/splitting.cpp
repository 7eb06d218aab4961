// Attention splits by batch and by head. A call with dropout, or with an argument that
// `scaled_dot_product_attention` does not use, is not split.
// Source: Ascend/pytorch, torch_npu/distributed/tensor/_attention.py.

#include "vendor_ops/attention/splitting.h"

#include <algorithm>
#include <array>

namespace foothill::vendor_ops {
namespace {

/// `dim` is the axis in the call's layout, and `place` the same axis in statistics and masks.
Sharding attention_along(const Arguments& args, std::int64_t dim, std::int64_t place) {
  Sharding sharding{.arguments = {{"query", dim}, {"key", dim}, {"value", dim}}, .results = {}};
  if (const at::Tensor mask = args.tensor("atten_mask");
      mask.defined() && mask.dim() == 4 && mask.sym_size(place) != 1) {
    sharding.arguments.emplace_back("atten_mask", place);
  }
  if (args.find("dy") != nullptr) {
    sharding.arguments.insert(
        sharding.arguments.end(),
        {{"dy", dim}, {"attention_in", dim}, {"softmax_max", place}, {"softmax_sum", place}});
    sharding.results = {dim, dim, dim, kWholeResult};
  } else {
    const bool returns_seed_tensors = args.find("seed") == nullptr;
    sharding.results = {dim, place, place};
    sharding.results.resize(returns_seed_tensors ? 6 : 4, kWholeResult);
  }
  return sharding;
}

}  // namespace

Shardings shard_attention(const Arguments& args) {
  constexpr auto kUnsplittable = std::to_array<std::string_view>(
      {"pse", "padding_mask", "prefix", "actual_seq_qlen", "actual_seq_kvlen", "sink"});
  const auto is_given = [&](std::string_view name) {
    const c10::IValue& value = args[name];
    return value.isTensor() ? value.toTensor().defined() : !value.isNone();
  };
  if (args.number("keep_prob") < 1 || std::ranges::any_of(kUnsplittable, is_given)) {
    return {};
  }
  const std::string& layout = args.text("input_layout");
  Shardings shardings;
  if (const std::size_t dim = layout.find_first_of("Bb"); dim != std::string::npos) {
    shardings.push_back(attention_along(args, static_cast<std::int64_t>(dim), 0));
  }
  if (const std::size_t dim = layout.find_first_of("Nn"); dim != std::string::npos) {
    shardings.push_back(attention_along(args, static_cast<std::int64_t>(dim), 1));
    shardings.back().arguments.emplace_back("head_num", 0);
  }
  return shardings;
}

}  // namespace foothill::vendor_ops
