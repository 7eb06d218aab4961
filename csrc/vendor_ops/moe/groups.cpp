#include "vendor_ops/moe/groups.h"

#include <algorithm>
#include <numeric>

#include "vendor_ops/framework/checks.h"

namespace foothill::vendor_ops {

std::vector<std::int64_t> group_sizes(const Arguments& args, std::int64_t list_type,
                                      std::int64_t length) {
  const std::vector<std::int64_t> given = list_type == kIndexedGroupSizes
                                              ? to_integers(args.tensor("group_list").select(1, 1))
                                              : args.integers("group_list");
  std::vector<std::int64_t> sizes = given;
  const bool are_ends = list_type == kCumulativeGroupEnds;
  if (are_ends) {
    std::adjacent_difference(given.begin(), given.end(), sizes.begin());
  }
  require(
      args,
      std::ranges::all_of(sizes, [&](std::int64_t size) { return 0 <= size && size <= length; }) &&
          std::reduce(sizes.begin(), sizes.end()) <= length,
      "group_list should hold ", are_ends ? "the cumulative ends" : "the sizes",
      " of groups within ", length, ", but got ", c10::IntArrayRef(given));
  return sizes;
}

Tensors cut_into_groups(const at::Tensor& tensor, std::int64_t dim,
                        const std::vector<std::int64_t>& sizes) {
  return tensor.narrow(dim, 0, std::reduce(sizes.begin(), sizes.end()))
      .split_with_sizes(sizes, dim);
}

at::Tensor group_member(const Tensors& list, bool is_stacked, std::int64_t group) {
  if (list.empty()) {
    return {};
  }
  return is_stacked ? list[0][group] : list[group];
}

}  // namespace foothill::vendor_ops
