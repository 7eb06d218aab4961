#pragma once

#include <optional>
#include <string>
#include <torch/csrc/distributed/c10d/Work.hpp>

#include "distributed/agreement.h"
#include "distributed/request.h"

/// Note [A standing rank]
/// In a dry run one process can stand for all ranks. Each peer is taken to make the same call with
/// the same tensors, so a sum is this rank's value times the group's size, and what a peer sends
/// here is what this rank sends to itself. The group's transport then has one rank, and is idle.
namespace foothill::distributed::standing_rank {

/// Gives the call's outputs what they would get. Returns the error if there is no telling.
std::optional<std::string> execute(const Schedule& schedule, const Group& group);

/// The same at once, for a request on the host's tensors, which gloo would have served.
c10::intrusive_ptr<c10d::Work> execute_on_host(const Request& request, const Group& group,
                                               c10d::OpType type);

}  // namespace foothill::distributed::standing_rank
