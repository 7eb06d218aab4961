#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "rules/dtypes.h"

namespace foothill::execute::aclnn {

class Launch;

/// One kernel of the card's, and the ops that it serves. An op's rows are tried in order.
struct Row {
  const char* kernel;
  std::vector<std::string_view> overloads;
  /// What every device tensor of the call must be.
  rules::Dtypes dtypes;
  /// Makes the results and launches the kernel, or declines the call by returning false.
  bool (*adapter)(Launch&);
  /// Whether the adapter sees to numbers that come as CPU tensors, and to arguments that overlap.
  bool is_elementwise = false;
};

std::span<const Row> table();

}  // namespace foothill::execute::aclnn
