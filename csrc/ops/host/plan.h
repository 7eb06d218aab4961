#pragma once

#include <ATen/core/function_schema.h>

#include <cstdint>
#include <string>
#include <vector>

namespace foothill::ops {

/// What running an op on the host needs to know about it, worked out once from its schema.
struct Plan {
  explicit Plan(const c10::FunctionSchema& schema);

  struct Argument {
    enum class Kind : std::uint8_t { kOther, kTensors, kGenerator, kDevice };

    std::string name;
    Kind kind;
    bool written;
    /// Index tensors, and the like, which a card also takes from the host.
    bool may_be_on_host;
  };

  std::string name;
  std::vector<Argument> arguments;
  /// PyTorch's own kernels keep no hold on their arguments or on what they allocate.
  bool is_aten;
};

}  // namespace foothill::ops
