#pragma once

#include <string>

#include "distributed/agreement.h"
#include "distributed/schedule.h"

/// A reduction of a few values, such as a loss, travels in the ranks' fingerprints, and each rank
/// reduces them itself. That saves gloo's round trips.
namespace foothill::distributed::small_reduction {

/// This rank's values, or nothing if the call is not such a reduction.
std::string payload_of(const Schedule& schedule);

/// For calls that agree. Returns false, and does nothing, unless each has a payload.
bool execute(const Schedule& schedule, const Fingerprints& calls);

}  // namespace foothill::distributed::small_reduction
