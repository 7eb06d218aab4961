#include "runtime/races/policy.h"

#include <algorithm>
#include <atomic>
#include <set>
#include <string>
#include <utility>

#include "runtime/base/immortal.h"
#include "runtime/base/lock.h"
#include "runtime/findings/allowances.h"
#include "runtime/findings/journal.h"

namespace foothill::runtime::races {
namespace {

std::atomic<Mode> current_mode = Mode::kOff;

bool is_new_pair_of_lines(const Finding& finding) {
  const auto line = [](const Party& party) {
    const SourceLine source = interpreter().locate(party.site);
    return c10::str(source.file, ':', source.line);
  };
  const std::string first = line(finding.earlier);
  const std::string second = line(finding.later);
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

std::optional<Finding> sift(std::span<const Finding> findings) {
  for (const Finding& finding : findings) {
    if (is_allowed(finding.earlier.op, finding.earlier.site) ||
        is_allowed(finding.later.op, finding.later.site)) {
      continue;
    }
    if (journal::is_on()) {
      journal::note(journal::Kind::kRace, finding.later.op, describe(finding), finding.later.site);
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
