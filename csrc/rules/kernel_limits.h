#pragma once

#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

/// What the card's kernels take, chip by chip. kernel_limits.txt has the table and explains it.
namespace foothill::rules {

/// One list of the table, for one argument, or for several together.
struct KernelRule {
  enum class Kind : std::uint8_t { kDtypes, kRanks, kSame, kAbsent, kOnAiCpu, kNoExactFloat32 };

  Kind kind;
  std::vector<std::string_view> arguments;
  /// A bit for each `Family::index`.
  std::uint32_t families;
  /// A bit for each dtype, or for each rank.
  std::uint64_t values;
};

/// In a rule of ranks, this one stands for itself and all above.
inline constexpr std::int64_t kHighestRank = 10;

struct KernelLimits {
  /// As an error names it. Empty if its source is not public.
  std::string_view kernel;
  /// The repository, and the folder or file, that the rules were read from.
  std::string_view source;
  // The routes that the op has. An op that the vendor does not list has neither.
  bool has_aclnn = false;
  bool has_compiler = false;
  /// Whether the aclnn route takes tensors in internal formats.
  bool takes_internal_formats = false;
  std::vector<KernelRule> rules;
};

/// By overload, such as "add.Tensor" or "npu_rms_norm".
const std::map<std::string_view, KernelLimits>& kernel_limits();

/// An overload that is not in the table has no limits.
const KernelLimits& limits_of(std::string_view overload);

}  // namespace foothill::rules
