#pragma once

#include "rules/refusal.h"

namespace foothill::rules {

/// Warns of a call that a user has reported to fail on this chip, although the vendor's source
/// allows it. Another release may not have the defect, so it is a hazard and never a refusal.
void warn_of_defects(const Call& call, const chip::Family& family);

}  // namespace foothill::rules
