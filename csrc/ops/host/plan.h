#pragma once

#include <ATen/core/TensorBase.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ops/limits/rules.h"

namespace foothill::ops {

/// What running an op on the host needs to know about it, worked out once from its schema.
struct Plan {
  explicit Plan(const c10::OperatorHandle& op);

  struct Argument {
    enum class Kind : std::uint8_t { kOther, kTensors, kGenerator, kDevice };

    /// Which of a tensor's elements the op touches.
    enum class Extent : std::uint8_t {
      kAll,
      /// It only wants the shape.
      kNone,
      kSome,
      // Those that the op's indices pick. Only for a first argument.
      kIndexAlongDim,
      kIndexPerElement,
      kAdvancedIndex,
      kFlatIndex,
    };

    std::string name;
    Kind kind;
    Extent extent;
    bool written;
    /// Index tensors, and the like, which a card also takes from the host.
    bool may_be_on_host;

    bool is_indexed() const { return extent >= Extent::kIndexAlongDim; }
  };

  /// When the host has to wait for the op on a card, to learn a value or a shape.
  enum class Waits : std::uint8_t { kNever, kAlways, kForMasks, kWithoutOutputSize };

  Rules rules;
  /// Lives for ever.
  const char* name;
  std::string overload;
  std::vector<Argument> arguments;
  std::optional<std::size_t> generator;
  Waits waits;
  /// See products.h.
  bool is_product;
  /// PyTorch's kernels and Foothill's keep no hold on their arguments or on what they allocate.
  bool is_built_in;
  /// False if it only brings a value to the host, which is no fallback on any card.
  bool computes;
};

/// Whether an index tensor picks elements by truth, and not by position.
inline bool is_mask(const at::TensorBase& index) {
  return index.scalar_type() == at::kBool || index.scalar_type() == at::kByte;
}

}  // namespace foothill::ops
