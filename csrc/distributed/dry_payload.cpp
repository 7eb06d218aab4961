#include "distributed/dry_payload.h"

#include <algorithm>
#include <cstring>

#include "runtime/dry/counts.h"

namespace foothill::distributed::dry_payload {
namespace {

constexpr std::int64_t kLeavesOut = 1;
constexpr std::int64_t kHasStandIns = 2;
constexpr std::int64_t kHasChoices = 4;

std::uint64_t bytes_in(std::span<const Transfer> transfers) {
  std::uint64_t bytes = 0;
  const std::byte* previous = nullptr;
  for (const auto& [peer, span] : transfers) {  // What goes to every peer counts once.
    bytes += span.data == previous ? 0 : span.bytes().size();
    previous = span.count > 0 ? span.data : previous;
  }
  return bytes;
}

}  // namespace

void add(Schedule& schedule, const at::Tensor& alias, bool read, bool written) {
  if (!written) {
    schedule.dry_task.reads(alias);
  } else if (read) {
    schedule.dry_task.updates(alias);
  } else {
    schedule.dry_task.overwrites(alias);
  }
}

std::int64_t verdict_on(const Schedule& schedule) {
  const auto [computes, inputs] = schedule.dry_task.decide();
  return (computes ? 0 : kLeavesOut) + (inputs.stand_in ? kHasStandIns : 0) +
         (inputs.choices ? kHasChoices : 0);
}

void execute(const Schedule& schedule, const Fingerprints& calls, Transport& transport) {
  const auto any = [&](std::int64_t flag) {
    return std::ranges::any_of(
        calls, [flag](const auto& call) { return call.second.dry_verdict / flag % 2 != 0; });
  };
  if (!any(kLeavesOut)) {
    schedule.execute(transport);
  }
  schedule.dry_task.finish(
      {.computes = !any(kLeavesOut),
       .inputs = {.stand_in = any(kHasStandIns), .choices = any(kHasChoices)}});
}

void count(const Schedule& schedule, const Group& group) {
  if (!runtime::dry::is_on()) {
    return;
  }
  std::uint64_t bytes = std::max(bytes_in(schedule.sends), bytes_in(schedule.receives));
  for (const Reduction& reduction : schedule.reductions) {
    for (const Span span : reduction.inputs) {
      bytes += span.bytes().size();
    }
  }
  runtime::dry::count_collective(std::strrchr(schedule.name, ':') + 1, group.size(), bytes);
}

}  // namespace foothill::distributed::dry_payload
