#include "runtime/races/tracker.h"

#include <c10/util/flat_hash_map.h>

#include <algorithm>
#include <bit>
#include <map>
#include <utility>
#include <vector>

#include "runtime/base/immortal.h"
#include "runtime/base/lock.h"
#include "runtime/findings/allowances.h"
#include "runtime/races/policy.h"

namespace foothill::runtime::races {
namespace {

struct Birth {
  std::optional<c10::Stream> owner;
  Site site = Site::kUnknown;
  /// Accesses up to this tick were to whatever had the address before.
  check::Tick tick = 0;
};

struct Tracker : Timeline {
  /// Each stream's latest task.
  std::map<check::StreamIndex, check::Record> tasks;
  ska::flat_hash_map<const void*, Birth> births;
  std::map<const void*, check::Transfers> pinned;
  /// Changed sources that wait for the next synchronisation to be reported.
  std::vector<Finding> changed_sources;

  Birth birth(const void* block) const {
    const auto found = births.find(block);
    return found == births.end() ? Birth{} : found->second;
  }
};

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

/// Checks and records the accesses. The caller holds the lock.
std::vector<Finding> check_accesses(Timeline& state, c10::Stream stream, check::Record task,
                                    std::span<const check::Access> accesses) {
  const check::StreamIndex index = state.index(stream);
  std::vector<Finding> findings;
  for (const check::Access& access : accesses) {
    const Birth birth = tracker().birth(access.block);
    for (const check::Conflict& conflict : state.checker.conflicts(index, access)) {
      const check::Record& earlier = conflict.record;
      const auto same_line = [&](const Finding& finding) {
        return finding.earlier.site == earlier.site && finding.earlier.op == earlier.op;
      };
      if (std::ranges::any_of(findings, same_line)) {
        continue;
      }
      // A capture's ticks cannot be compared with a birth's.
      const bool reused =
          &state == &tracker() ? earlier.tick <= birth.tick : earlier.origin != birth.site;
      findings.push_back({
          .kind = reused ? Finding::Kind::kReuse : Finding::Kind::kRace,
          .earlier = {earlier.op, conflict.write, state.streams[conflict.stream], earlier.site},
          .later = {task.op, access.write, stream, task.site},
          .bytes = within(access.block, conflict.bytes),
          .owner = birth.owner,
          .allocated = birth.site,
          .allocated_before = earlier.origin,
      });
    }
    task.origin = birth.site;
    state.checker.record(index, access, task);
  }
  return findings;
}

/// The caller holds the lock.
void settle(const void* block, check::Transfers& transfers, const check::Clock& done) {
  Tracker& state = tracker();
  for (const check::Transfer& upload : transfers.settle(done)) {
    const Party party{upload.record.op, false, state.streams[upload.stream], upload.record.site};
    const auto site = [](const Finding& finding) { return finding.earlier.site; };
    if (std::ranges::find(state.changed_sources, party.site, site) == state.changed_sources.end()) {
      state.changed_sources.push_back({.kind = Finding::Kind::kChangedSource,
                                       .earlier = party,
                                       .later = party,
                                       .bytes = within(block, upload.bytes),
                                       .owner = std::nullopt,
                                       .allocated = state.birth(block).site,
                                       .allocated_before = Site::kUnknown});
    }
  }
}

/// Ends the transfers that the host has waited for. The caller holds the lock.
std::vector<Finding> settle_all() {
  Tracker& state = tracker();
  for (auto entry = state.pinned.begin(); entry != state.pinned.end();) {
    settle(entry->first, entry->second, state.checker.host());
    entry = entry->second.empty() ? state.pinned.erase(entry) : std::next(entry);
  }
  return std::exchange(state.changed_sources, {});
}

void report(const std::vector<Finding>& findings) {
  const std::optional<Finding> fatal = findings.empty() ? std::nullopt : sift(findings);
  if (!fatal) {
    return;
  }
  {
    // A clean slate, so that whoever catches the error, or the next test, is not blamed for it.
    const Lock lock;
    tracker().checker.host_waits(tracker().checker.everything());
    settle_all();
  }
  interpreter().raise_race(describe(*fatal));
}

check::Transfer transfer(c10::Stream stream, check::Range bytes) {
  const check::StreamIndex index = tracker().index(stream);
  return {.bytes = bytes, .stream = index, .record = tracker().tasks[index]};
}

}  // namespace

Site current_site() {
  return off() ? Site::kUnknown : interpreter().current_site();
}

check::Record begin_task(c10::Stream stream, const char* op,
                         std::span<const check::Access> accesses) {
  if (off()) {
    return {};
  }
  check::Record task{.op = op, .site = current_site()};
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
  std::vector<Finding> findings = [&] {
    const Lock lock;
    tracker().checker.host_waits(point);
    return settle_all();
  }();
  for (Finding& finding : findings) {
    finding.later.site = current_site();
  }
  report(findings);
}

bool host_knows(const check::Clock& point) {
  const Lock lock;
  return tracker().checker.host().covers(point);
}

void allocated(const void* block, std::optional<c10::Stream> owner, Site site) {
  if (!off()) {
    const Lock lock;
    tracker().births[block] = {.owner = owner, .site = site, .tick = tracker().checker.now()};
  }
}

void freed(const void* block) noexcept {
  if (off()) {
    return;
  }
  const Lock lock;
  Tracker& state = tracker();
  // Nobody is left to read a download too early, or to change the source of an upload.
  if (auto transfers = state.pinned.extract(block)) {
    settle(block, transfers.mapped(), state.checker.everything());
  }
  state.births.erase(block);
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
  const check::Transfer current = [&] {
    const Lock lock;
    return transfer(stream, bytes);
  }();
  const bool hidden = mode() == Mode::kError && !is_allowed(current.record.op, current.record.site);
  const Lock lock;
  check::Transfers& transfers = tracker().pinned[block];
  transfers.before_download(bytes);
  copy();
  transfers.after_download(current, hidden ? std::optional(poison) : std::nullopt);
}

void upload(c10::Stream stream, const void* block, check::Range bytes,
            c10::function_ref<void(const void*)> copy) {
  std::optional<std::vector<std::byte>> view;
  if (!off()) {
    const Lock lock;
    check::Transfers& transfers = tracker().pinned[block];
    view = transfers.device_view(bytes);
    transfers.after_upload(transfer(stream, bytes));
  }
  copy(view ? view->data() : std::bit_cast<const void*>(bytes.begin));
}

}  // namespace foothill::runtime::races
