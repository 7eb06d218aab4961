#pragma once

#include "vendor_ops/framework/arguments.h"

/// The `group_list` of the grouped matrix products, which gives each expert consecutive rows.
namespace foothill::vendor_ops {

// The values of `group_list_type`. The last is pairs of an expert and a size.
inline constexpr std::int64_t kCumulativeGroupEnds = 0;
inline constexpr std::int64_t kGroupSizes = 1;
inline constexpr std::int64_t kIndexedGroupSizes = 2;

/// The size of each group. It reads the values of a tensor, and throws unless they fit `length`.
std::vector<std::int64_t> group_sizes(const Arguments& args, std::int64_t list_type,
                                      std::int64_t length);

/// Consecutive pieces, which need not reach the end.
Tensors cut_into_groups(const at::Tensor& tensor, std::int64_t dim,
                        const std::vector<std::int64_t>& sizes);

/// One group's tensor, from a list that has one for each, or one with all stacked, or none.
at::Tensor group_member(const Tensors& list, bool is_stacked, std::int64_t group);

}  // namespace foothill::vendor_ops
