#pragma once

#include <ATen/core/function_schema.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "rules/kernel_limits.h"
#include "rules/record.h"

namespace c10 {
class OperatorHandle;
}

namespace foothill::rules {

/// One overload's schema and its record, joined once so that a call has nothing to look up.
struct OpInfo {
  /// For an op of aten, with its record from the table.
  explicit OpInfo(const c10::OperatorHandle& op);
  /// For any other op, which findings call by `name`. The record must live for ever.
  OpInfo(const c10::OperatorHandle& op, const c10::OperatorName& name, const OpRecord& record);

  struct Argument {
    enum class Kind : std::uint8_t { kOther, kTensors, kGenerator, kDevice };

    std::string name;
    Kind kind;
    bool is_out;
    /// Whether some calls write it. See `writes`.
    bool may_be_written;
    /// The place of the argument that says whether a call writes it.
    std::optional<std::size_t> written_if = std::nullopt;
    Extent extent = Extent::kAll;
    Selector selector = nullptr;
    bool may_be_on_host = false;
    Conversion converts = {};
    bool is_judged = true;
  };

  /// The rules of `limits` for one family, with the arguments by their places.
  struct ChipRules {
    struct Lists {
      Dtypes dtypes = kAny;
      std::uint64_t ranks = ~std::uint64_t{0};
    };
    /// A rule about several arguments, a list of tensors, or a `dtype`.
    struct Relation {
      KernelRule::Kind kind;
      std::vector<std::size_t> arguments;
      Dtypes values;
    };

    std::vector<Lists> arguments;
    std::vector<Relation> relations;
    std::optional<Relation> on_ai_cpu;
    bool is_absent = false;
    bool lacks_exact_float32 = false;
  };

  const ChipRules& rules_on(const chip::Family& family) const { return rules_[family.index]; }

  /// Whether its meta kernel would give other strides than a call does now.
  bool has_other_strides_on_meta() const;

  /// Whether the call with these arguments writes argument `index`.
  bool writes(std::size_t index, c10::ArrayRef<c10::IValue> values) const;

  /// Whether a tensor of this type in argument `index` can make the call widened or converted.
  bool may_convert(std::size_t index, c10::ScalarType type) const {
    return ((record.widening.dtypes | arguments[index].converts.from) & dtype_bit(type)) != 0;
  }

  const c10::FunctionSchema& schema;
  const OpRecord& record;
  /// Such as "aten::add". Lives for ever.
  const char* name;
  /// Such as "aten::add.Tensor".
  std::string overload;
  const KernelLimits& limits;
  std::vector<Argument> arguments;
  /// The place of its `generator` argument.
  std::optional<std::size_t> generator;
  /// Whether it has an argument whose extent is kIndexed.
  bool is_indexed = false;
  /// Whether its record widens, converts or computes any call.
  bool has_conversions = false;
  HostKernel host_kernel;
  /// See Note [Strides].
  bool has_contiguous_results;
  bool is_pointwise;
  HostWait host_wait;
  /// The overload that a card would hand to the CPU, or nothing.
  std::string fallback;

 private:
  void add_rule(const KernelRule& rule);

  std::array<ChipRules, chip::kFamilies.size() + 1> rules_;
};

}  // namespace foothill::rules
