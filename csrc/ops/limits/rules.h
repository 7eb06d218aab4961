#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ops/limits/dtype_table.h"
#include "ops/limits/numerics.h"

namespace c10 {
class OperatorHandle;
}

namespace foothill::ops {

/// What the chip makes of one overload, gathered once from the tables.
struct Rules {
  explicit Rules(const c10::OperatorHandle& op);

  struct Argument {
    std::string name;
    bool is_out;
  };

  struct DtypeRule {
    /// None for the type that the inputs promote to.
    std::optional<std::size_t> argument;
    const DtypeRow* row;
  };

  /// Without the overload. Lives for ever.
  const char* name;
  std::vector<Argument> arguments;
  /// Whether the card runs a kernel for it, as far as the tables know.
  bool launches_kernel = false;
  /// The function that an error names.
  std::string_view kernel = "aclnn";
  std::vector<DtypeRule> dtypes;
  std::optional<std::int64_t> most_dimensions;
  /// The overload that the card would hand to the CPU, or nothing.
  std::string fallback;
  /// What the vendor says to a request for channels_last, if it refuses that.
  std::string_view channels_last_error;
  Adjustment adjustment;
  /// PyTorch's kernel keeps channels_last, and the card's does not.
  bool has_contiguous_results = false;
};

}  // namespace foothill::ops
