#include "rules/kernel_limits.h"

#include <c10/util/Exception.h>

#include <algorithm>
#include <array>
#include <ranges>
#include <string>

#include "chip/family.h"
#include "rules/dtypes.h"
#include "rules/native_ops.h"
#include "runtime/base/immortal.h"

namespace foothill::rules {
namespace {

// The build makes this of kernel_limits.txt and kernel_limits_by_hand.txt.
constexpr std::string_view kLimitsText =
#include "rules/kernel_limits.inc"
    ;

// In the order of `KernelRule::Kind`.
constexpr auto kRuleNames = std::to_array<std::string_view>(
    {"dtypes", "ranks", "same", "absent", "ai-cpu", "no-exact-f32"});

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (const auto& part : std::views::split(text, separator)) {
    parts.emplace_back(part.begin(), part.end());
  }
  return parts;
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

template <typename Range, typename Projection = std::identity>
auto find_word(const Range& known, std::string_view word, Projection name = {}) {
  const auto found = std::ranges::find(known, word, name);
  TORCH_CHECK(found != known.end(), "the table of kernel limits has an unknown word: ", word);
  return found;
}

std::uint32_t parse_families(std::string_view text) {
  std::uint32_t families = 0;
  for (const std::string_view word : words_of(text)) {
    const auto name = [](const chip::Family* family) { return chip::short_name(*family); };
    families |= word == "all" ? (1U << chip::kFamilies.size()) - 1
                              : 1U << (*find_word(chip::kFamilies, word, name))->index;
  }
  return families;
}

std::uint64_t parse_values(KernelRule::Kind kind, std::string_view text) {
  std::uint64_t values = 0;
  for (const std::string_view word : words_of(text)) {
    if (kind == KernelRule::Kind::kRanks) {
      const std::vector<std::string_view> ends = split(word, '-');
      values |= (std::uint64_t{2} << std::stoul(std::string(ends.back()))) -
                (std::uint64_t{1} << std::stoul(std::string(ends.front())));
    } else {
      values |= dtype_bit(find_word(kDtypeNames, word, &DtypeName::in_table)->type);
    }
  }
  return values;
}

void add_heading(KernelLimits& limits, const std::vector<std::string_view>& fields) {
  for (const std::string_view route : words_of(fields.at(1))) {
    limits.has_aclnn |= route == "aclnn";
    limits.has_compiler |= route == "compiler";
    limits.takes_internal_formats |= route == "internal-formats";
  }
  if (const std::string_view source = trimmed(fields.at(3)); !source.empty()) {
    limits.kernel = trimmed(fields.at(2));
    limits.source = source;
  }
}

void add_rules(const std::vector<KernelLimits*>& overloads,
               const std::vector<std::string_view>& fields) {
  const auto kind = static_cast<KernelRule::Kind>(find_word(kRuleNames, trimmed(fields.at(0))) -
                                                  kRuleNames.begin());
  KernelRule rule{.kind = kind,
                  .arguments = {},
                  .families = parse_families(fields.at(2)),
                  .values = parse_values(kind, fields.at(3))};
  for (const std::string_view together : split(trimmed(fields.at(1)), ' ')) {
    rule.arguments = split(together, '+');
    for (KernelLimits* limits : overloads) {
      limits->rules.push_back(rule);
    }
  }
}

}  // namespace

const std::map<std::string_view, KernelLimits>& kernel_limits() {
  static const auto& table = []() -> auto& {
    auto& made = runtime::immortal<std::map<std::string_view, KernelLimits>>();
    std::vector<KernelLimits*> overloads;
    for (const std::string_view line : split(kLimitsText, '\n')) {
      if (line.starts_with(' ')) {
        add_rules(overloads, split(line, '|'));
      } else if (!line.empty() && !line.starts_with('#')) {
        const std::vector<std::string_view> fields = split(line, '|');
        overloads.clear();
        for (const std::string_view overload : words_of(fields.front())) {
          add_heading(*overloads.emplace_back(&made[overload]), fields);
        }
      }
    }
    return made;
  }();
  return table;
}

const KernelLimits& limits_of(std::string_view overload) {
  static const auto& none = runtime::immortal<KernelLimits>();
  const auto found = kernel_limits().find(overload);
  return found == kernel_limits().end() ? none : found->second;
}

}  // namespace foothill::rules
