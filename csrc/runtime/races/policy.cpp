#include "runtime/races/policy.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <set>
#include <string_view>
#include <utility>

#include "runtime/immortal.h"
#include "runtime/lock.h"

namespace foothill::runtime::races {
namespace {

struct Policy {
  std::map<std::uint64_t, Allowance> allowances;
  std::uint64_t allowances_made = 0;
  std::set<std::pair<std::string, std::string>> lines_reported;
};

Policy& policy() {
  static auto& instance = immortal<Policy>();
  return instance;
}

std::atomic<Mode> current_mode = Mode::kOff;

bool matches(const Allowance& allowance, std::string_view op, const SourceLine& source) {
  return (allowance.op.empty() || op == allowance.op || op.ends_with("::" + allowance.op)) &&
         (allowance.path.empty() ||
          ('/' + source.file + '/').find('/' + allowance.path + '/') != std::string::npos) &&
         allowance.line.value_or(source.line) == source.line;
}

bool is_new_pair_of_lines(const Finding& finding) {
  const auto line = [](const Party& party) {
    const SourceLine source = interpreter().locate(party.site);
    return c10::str(source.file, ':', source.line);
  };
  const std::string first = line(finding.earlier);
  const std::string second = line(finding.later);
  const Lock lock;
  return policy().lines_reported.emplace(std::minmax(first, second)).second;
}

}  // namespace

Mode mode() noexcept {
  return current_mode;
}

void set_mode(Mode mode) noexcept {
  current_mode = mode;
}

std::uint64_t allow(Allowance allowance) {
  const Lock lock;
  policy().allowances.emplace(++policy().allowances_made, std::move(allowance));
  return policy().allowances_made;
}

void disallow(std::uint64_t id) {
  const Lock lock;
  policy().allowances.erase(id);
}

bool is_allowed(const char* op, Site site) {
  {
    const Lock lock;
    if (policy().allowances.empty()) {
      return false;
    }
  }
  const SourceLine source = interpreter().locate(site);
  const Lock lock;
  return std::ranges::any_of(policy().allowances,
                             [&](const auto& entry) { return matches(entry.second, op, source); });
}

std::optional<Finding> sift(std::span<const Finding> findings) {
  for (const Finding& finding : findings) {
    if (is_allowed(finding.earlier.op, finding.earlier.site) ||
        is_allowed(finding.later.op, finding.later.site)) {
      continue;
    }
    if (mode() == Mode::kError) {
      return finding;
    }
    if (is_new_pair_of_lines(finding)) {
      interpreter().warn_of_race(describe(finding));
    }
  }
  return std::nullopt;
}

}  // namespace foothill::runtime::races
