#pragma once

#include <cstdint>

#include "distributed/agreement.h"
#include "distributed/schedule.h"

/// Collectives in a dry run. Each rank's fingerprint says whether its tensors are large or hold
/// stand-ins, so all ranks come to one verdict: either all bytes move, or none.
namespace foothill::distributed::dry_payload {

/// Adds a tensor of the call, as its alias on the host.
void add(Schedule& schedule, const at::Tensor& alias, bool read, bool written);

// Outside a dry run, these only move the bytes.

/// This rank's verdict, for its fingerprint.
std::int64_t verdict_on(const Schedule& schedule);
void execute(const Schedule& schedule, const Fingerprints& calls, Transport& transport);
/// Counts the call for the report, with the size of its larger side.
void count(const Schedule& schedule, const Group& group);

}  // namespace foothill::distributed::dry_payload
