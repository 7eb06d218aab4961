#include "runtime/findings/known.h"

#include <utility>
#include <vector>

#include "runtime/base/immortal.h"
#include "runtime/base/lock.h"

namespace foothill::runtime {
namespace {

std::vector<KnownFinding>& known_findings() {
  static auto& instance = immortal<std::vector<KnownFinding>>();
  return instance;
}

}  // namespace

void add_known_finding(KnownFinding finding) {
  const Lock lock;
  known_findings().push_back(std::move(finding));
}

std::optional<std::string> known_reason(Site site) {
  const SourceLine source = interpreter().locate(site);
  const Lock lock;
  for (const KnownFinding& known : known_findings()) {
    if (source.function == known.function && source.file.ends_with('/' + known.file)) {
      return known.reason;
    }
  }
  return std::nullopt;
}

}  // namespace foothill::runtime
