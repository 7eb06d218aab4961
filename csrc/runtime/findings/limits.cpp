#include "runtime/findings/limits.h"

#include <c10/util/StringUtil.h>

#include <atomic>
#include <set>
#include <utility>

#include "runtime/base/immortal.h"
#include "runtime/base/lock.h"
#include "runtime/findings/allowances.h"
#include "runtime/findings/journal.h"
#include "runtime/findings/places.h"

namespace foothill::runtime::limits {
namespace {

std::atomic<Severity> limit_severity = Severity::kOff;

bool is_first_at(Site site, const std::string& message) {
  static auto& warned = immortal<std::set<std::pair<Site, std::string>>>();
  const Lock lock;
  return warned.emplace(site, message).second;
}

void refuse_as(bool is_value_error, const char* op, const std::string& message, ErrorCode code) {
  if (!enforced()) {
    return;
  }
  const Site site = interpreter().current_site();
  if (is_allowed(op, site)) {
    return;
  }
  journal::note(journal::Kind::kRefusal, op, message, site);
  if (limit_severity == Severity::kError) {
    interpreter().raise_limit(
        c10::str(message, closing_line(code), "\nfoothill: the chip refuses this ", op,
                 ". To go on and list every such call, use --limits warn.",
                 describe_callers(interpreter().with_callers(site))),
        is_value_error);
  }
  if (is_first_at(site, message)) {
    interpreter().warn_of_limit(c10::str("foothill: the chip would refuse this ", op, ": ", message,
                                         describe_callers(interpreter().with_callers(site))));
  }
}

}  // namespace

void set_severity(Severity severity) noexcept {
  limit_severity = severity;
}

bool enforced() noexcept {
  return limit_severity.load(std::memory_order_relaxed) != Severity::kOff;
}

void refuse(const char* op, const std::string& message, ErrorCode code) {
  refuse_as(/*is_value_error=*/false, op, message, code);
}

void refuse_value(const char* op, const std::string& message) {
  refuse_as(/*is_value_error=*/true, op, message, {});
}

void note_unjudged(std::string_view reason) {
  journal::note(journal::Kind::kUnjudged, {}, reason, Site::kUnknown);
}

}  // namespace foothill::runtime::limits
