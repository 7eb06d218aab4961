#include "runtime/races/policy.h"

#include <algorithm>
#include <atomic>
#include <set>
#include <string>
#include <tuple>
#include <utility>

#include "runtime/base/immortal.h"
#include "runtime/base/lock.h"
#include "runtime/findings/allowances.h"
#include "runtime/findings/journal.h"
#include "runtime/findings/known.h"

namespace foothill::runtime::races {
namespace {

std::atomic<Mode> current_mode = Mode::kOff;

std::string line_of(const Party& party) {
  const SourceLine source = interpreter().locate(party.site);
  return c10::str(source.file, ':', source.line);
}

bool is_new_pair_of_lines(const Finding& finding) {
  const std::string first = line_of(finding.earlier);
  const std::string second = line_of(finding.later);
  static auto& reported = immortal<std::set<std::pair<std::string, std::string>>>();
  const Lock lock;
  return reported.emplace(std::minmax(first, second)).second;
}

}  // namespace

Mode mode() noexcept {
  return current_mode;
}

void set_mode(Mode mode) noexcept {
  current_mode = mode;
}

std::vector<Finding> screen(std::span<const Finding> findings) {
  std::vector<Finding> passed;
  for (Finding finding : findings) {
    finding.later.site = interpreter().with_callers(finding.later.site);
    const auto& [earlier, later] = std::tie(finding.earlier, finding.later);
    if (is_allowed(earlier.op, earlier.site) || is_allowed(later.op, later.site)) {
      continue;
    }
    if (const std::optional<std::string> reason = known_reason(earlier.site)) {
      journal::note(journal::Kind::kKnown, earlier.op, *reason, earlier.site);
      continue;
    }
    if (journal::is_on()) {
      journal::note(journal::Kind::kRace, later.op, describe(finding),
                    later.site == Site::kUnknown ? earlier.site : later.site,
                    c10::str(earlier.op, ' ', line_of(earlier)));
    }
    passed.push_back(finding);
  }
  return passed;
}

std::optional<Finding> warn_or_pick(std::span<const Finding> findings) {
  for (const Finding& finding : findings) {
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
