#include "runtime/races/tracker.h"

#include <c10/util/flat_hash_map.h>

#include <algorithm>
#include <bit>
#include <map>
#include <optional>
#include <vector>

#include "runtime/base/immortal.h"
#include "runtime/base/lock.h"
#include "runtime/races/cpu_ops.h"
#include "runtime/races/forward_sites.h"
#include "runtime/races/pinned_copies.h"
#include "runtime/races/policy.h"

namespace foothill::runtime::races {
namespace {

/// What is known of a live block.
struct Allocation {
  /// None for pinned memory.
  std::optional<c10::Stream> owner;
  Site site = Site::kUnknown;
  /// Accesses up to this tick were to whatever had the address before.
  check::Tick tick = 0;
  /// Zero for device memory.
  std::size_t pinned_bytes = 0;
  bool downloaded_whole = false;
};

struct Tracker : Timeline {
  /// Each stream's latest task.
  std::map<check::StreamIndex, check::Record> tasks;
  ska::flat_hash_map<const void*, Allocation> allocations;

  Allocation allocation(const void* block) const {
    const auto found = allocations.find(block);
    return found == allocations.end() ? Allocation{} : found->second;
  }
};

/// See `CalledOn`.
thread_local std::optional<c10::Stream> calling_stream;

Tracker& tracker() {
  static auto& instance = immortal<Tracker>();
  return instance;
}

bool off() {
  return mode() == Mode::kOff;
}

check::Range within(const void* block, check::Range bytes) {
  const auto start = std::bit_cast<check::Address>(block);
  return {.begin = bytes.begin - start, .end = bytes.end - start};
}

/// The earlier access of a conflict. The caller holds the lock.
Party earlier_party(Timeline& state, const check::Conflict& conflict) {
  const check::Record& record = conflict.record;
  const check::StreamIndex shown = record.caller ? *record.caller : conflict.stream;
  return {.op = record.op,
          .write = conflict.write,
          .stream = state.streams[shown],
          .site = record.site,
          .unwaited = state.checker.end_of(shown)[conflict.stream] < record.tick};
}

/// Checks and records the accesses. The caller holds the lock.
std::vector<Finding> check_accesses(Timeline& state, c10::Stream stream, check::Record task,
                                    std::span<const check::Access> accesses) {
  const check::StreamIndex index = state.index(stream);
  if (calling_stream) {
    task.caller = static_cast<std::uint16_t>(state.index(*calling_stream));
  }
  std::vector<Finding> findings;
  for (const check::Access& access : accesses) {
    const Allocation allocation = tracker().allocation(access.block);
    for (const check::Conflict& conflict : state.checker.conflicts(index, access)) {
      const check::Record& earlier = conflict.record;
      const auto same_line = [&](const Finding& finding) {
        return finding.earlier.site == earlier.site && finding.earlier.op == earlier.op;
      };
      // Spoiling the source of a download harms only those who read its target.
      const bool harmless = !conflict.write && &state == &tracker() &&
                            pinned_copies::is_dropped_download(conflict.stream, earlier.tick);
      if (harmless || std::ranges::any_of(findings, same_line)) {
        continue;
      }
      // A capture's ticks cannot be compared with an allocation's.
      const bool reused = &state == &tracker() ? earlier.tick <= allocation.tick
                                               : earlier.origin != allocation.site;
      findings.push_back({
          .kind = reused ? Finding::Kind::kReuse : Finding::Kind::kRace,
          .earlier = earlier_party(state, conflict),
          .later = {task.op, access.write, calling_stream.value_or(stream), task.site},
          .bytes = within(access.block, conflict.bytes),
          .owner = allocation.owner,
          .allocated = allocation.site,
          .allocated_before = earlier.origin,
      });
    }
    task.origin = allocation.site;
    state.checker.record(index, access, task);
  }
  return findings;
}

/// For findings that `screen` has passed.
void warn_or_raise(const std::vector<Finding>& findings) {
  const std::optional<Finding> fatal = warn_or_pick(findings);
  if (!fatal) {
    return;
  }
  {
    // All work counts as done, so that whoever catches the error, or the next test, starts afresh.
    const Lock lock;
    tracker().checker.host_waits(tracker().checker.everything());
    pinned_copies::complete(tracker().checker.host());
  }
  // What that has brought to light goes to the journal only.
  pinned_copies::take_findings(current_site(), /*with_uploads=*/true);
  interpreter().raise_race(describe(*fatal));
}

void report(const std::vector<Finding>& findings) {
  if (!findings.empty()) {
    warn_or_raise(screen(findings));
  }
}

void report_host_races(bool with_uploads) {
  if (pinned_copies::has_findings()) {
    warn_or_raise(pinned_copies::take_findings(current_site(), with_uploads));
  }
}

/// A copy that is part of the stream's current task.
check::Transfer transfer(c10::Stream stream, const void* block, check::Range bytes) {
  const Lock lock;
  const check::StreamIndex index = tracker().index(stream);
  check::Record record = tracker().tasks[index];
  record.origin = tracker().allocation(block).site;
  return {.bytes = bytes,
          .block = std::bit_cast<check::Address>(block),
          .stream = index,
          .record = record};
}

}  // namespace

Site current_site() {
  return off() ? Site::kUnknown : interpreter().current_site();
}

CalledOn::CalledOn(c10::Stream caller) {
  calling_stream = caller;
}

CalledOn::~CalledOn() {
  calling_stream.reset();
}

check::Record begin_task(c10::Stream stream, const char* op,
                         std::span<const check::Access> accesses, Site site) {
  if (off()) {
    return {};
  }
  report_outstanding();
  check::Record task{.op = op, .site = site == Site::kUnknown ? current_site() : site};
  forward_sites::note(task.site);
  report([&] {
    const Lock lock;
    const check::StreamIndex index = tracker().index(stream);
    task.tick = tracker().checker.begin_task(index);
    tracker().tasks[index] = task;
    return check_accesses(tracker(), stream, task, accesses);
  }());
  return task;
}

void continue_task(c10::Stream stream, const check::Record& task,
                   std::span<const check::Access> accesses) {
  if (!off() && !accesses.empty()) {
    report([&] {
      const Lock lock;
      // A new tick, so that the results count as later than their own allocation.
      check::Record rest = task;
      rest.tick = tracker().checker.begin_task(tracker().index(stream));
      return check_accesses(tracker(), stream, rest, accesses);
    }());
  }
}

void check_task(Timeline& timeline, c10::Stream stream, const char* op, Site site,
                std::span<const check::Access> accesses) {
  check::Record task{.op = op, .site = site};
  report([&] {
    const Lock lock;
    task.tick = timeline.checker.begin_task(timeline.index(stream));
    return off() ? std::vector<Finding>() : check_accesses(timeline, stream, task, accesses);
  }());
}

bool has_several_streams() {
  const Lock lock;
  return tracker().streams.size() > 1;
}

check::Clock end_of(c10::Stream stream) {
  if (off()) {
    return {};
  }
  const Lock lock;
  return tracker().checker.end_of(tracker().index(stream));
}

check::Clock end_of(c10::Device device) {
  const Lock lock;
  check::Clock all;
  for (const c10::Stream stream : tracker().streams) {
    if (stream.device() == device) {
      all.join(end_of(stream));
    }
  }
  return all;
}

void stream_waits(c10::Stream stream, const check::Clock& point) {
  if (!off()) {
    const Lock lock;
    tracker().checker.stream_waits(tracker().index(stream), point);
  }
}

void host_waits(const check::Clock& point) {
  if (off()) {
    return;
  }
  {
    const Lock lock;
    tracker().checker.host_waits(point);
    pinned_copies::complete(tracker().checker.host());
  }
  report_host_races(/*with_uploads=*/true);
}

bool host_knows(const check::Clock& point) {
  const Lock lock;
  return tracker().checker.host().covers(point);
}

void report_outstanding() {
  report_host_races(/*with_uploads=*/false);
}

void report_at_exit() {
  pinned_copies::stop_watching_downloads();
  warn_or_raise(pinned_copies::take_findings(Site::kUnknown, /*with_uploads=*/true));
}

void allocated(const void* block, c10::Stream owner, Site site) {
  if (!off()) {
    const Lock lock;
    tracker().allocations[block] = {.owner = owner, .site = site, .tick = tracker().checker.now()};
  }
}

void allocated_pinned(const void* block, std::size_t bytes, Site site) {
  if (!off()) {
    const Lock lock;
    tracker().allocations[block] = {.owner = std::nullopt,
                                    .site = site,
                                    .tick = tracker().checker.now(),
                                    .pinned_bytes = bytes};
  }
}

void freed(const void* block) noexcept {
  if (off()) {
    return;
  }
  const Lock lock;
  const auto found = tracker().allocations.find(block);
  if (found == tracker().allocations.end()) {
    return;
  }
  if (const std::size_t bytes = found->second.pinned_bytes; bytes > 0) {
    // Nobody is left to read a download too early, or to change the source of an upload.
    pinned_copies::freed(check::Range::of(block, bytes));
  }
  tracker().allocations.erase(found);
}

void reused(const void* data, std::size_t bytes, const check::Clock& point) {
  const Lock lock;
  tracker().checker.forget(check::Range::of(data, bytes), point);
}

void unmapped(const void* data, std::size_t bytes) {
  const Lock lock;
  reused(data, bytes, tracker().checker.everything());
}

void download(c10::Stream stream, const void* block, check::Range bytes, check::Poison poison,
              c10::function_ref<void()> copy) {
  if (off()) {
    copy();
    return;
  }
  const check::Range contents = [&] {
    const Lock lock;
    Allocation& allocation = tracker().allocations[block];
    const check::Range whole = check::Range::of(block, allocation.pinned_bytes);
    allocation.downloaded_whole = bytes == whole;
    return whole;
  }();
  pinned_copies::download(transfer(stream, block, bytes), stream, contents.end, poison, copy);
  observe_cpu_ops();
}

bool was_downloaded_whole(const void* block) {
  const Lock lock;
  return tracker().allocation(block).downloaded_whole;
}

void upload(c10::Stream stream, const void* block, check::Range bytes,
            c10::function_ref<void(const void*)> copy) {
  if (off()) {
    copy(bytes.memory().data());
  } else {
    pinned_copies::upload(transfer(stream, block, bytes), stream, copy);
  }
}

}  // namespace foothill::runtime::races
