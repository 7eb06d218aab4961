#pragma once

#include "vendor_ops/framework/arguments.h"

/// What `npu_grouped_matmul` and its limits share.
namespace foothill::vendor_ops {

// The values of `group_type`.
inline constexpr std::int64_t kUngrouped = -1;
inline constexpr std::int64_t kByRows = 0;
inline constexpr std::int64_t kByInnerAxis = 2;

/// How the operands of a call fall into groups.
struct Grouping {
  explicit Grouping(const Arguments& args);

  /// The size of each group along the axis that is cut. It reads the values of a tensor.
  std::vector<std::int64_t> sizes(const Arguments& args) const;
  /// The matrices or vectors of a list that has one for each group, or one with all stacked.
  Tensors unstacked(const Tensors& list) const { return is_stacked ? list[0].unbind(0) : list; }

  Tensors x;
  Tensors weight;
  /// The `group_list`, as either overload takes it.
  at::Tensor list;
  std::vector<std::int64_t> numbers;
  bool by_inner_axis = false;
  bool has_one_result = false;
  bool is_stacked = false;
  /// Whether `group_list` cuts up a single `x`.
  bool cuts = false;
};

/// Refuses what a card does, in a call whose arguments make sense. `out` is the results' dtype.
void limit_grouped_matmul(const Arguments& args, const Grouping& grouping, at::ScalarType out);

}  // namespace foothill::vendor_ops
