#include "runtime/graphs/replay.h"

#include <algorithm>
#include <bit>
#include <span>
#include <tuple>

#include "runtime/memory/allocator.h"
#include "runtime/memory/keep_mapped.h"
#include "runtime/memory/pinned.h"
#include "runtime/races/tracker.h"
#include "runtime/streams/backlog.h"
#include "runtime/streams/submit.h"
#include "runtime/streams/task_group.h"

namespace foothill::runtime {
namespace {

/// A task needs each footprint once, as a write if it is ever written.
void remove_repeats(std::vector<check::Access>& accesses) {
  const auto bytes = [](const check::Access& access) {
    return std::tuple(access.bytes.run(), access.bytes.lattice(), access.coverage);
  };
  std::ranges::sort(accesses, {}, [&](const check::Access& access) {
    return std::pair(bytes(access), !access.write);
  });
  accesses.erase(std::ranges::unique(accesses, {}, bytes).begin(), accesses.end());
}

/// A card would fault on memory that has gone back to the driver. The host must not.
void check_mapped(std::span<const check::Access> accesses) {
  for (const check::Access& access : accesses) {
    const check::Range bytes = access.bytes.hull();
    const auto* first = std::bit_cast<const void*>(bytes.begin);
    TORCH_CHECK(pinned_block(first) != nullptr || is_mapped(first, bytes.end - bytes.begin),
                "foothill: this graph uses a tensor that has been freed since the capture, and "
                "whose memory empty_cache() has released. Keep every tensor that a graph reads "
                "or writes alive for as long as you replay it.");
  }
}

void run_node(const Node& node, c10::Stream stream, Accesses& revealed) {
  if (node.is_indexed()) {
    node.add_indexed_accesses(revealed);
  }
  node.run(stream);
}

}  // namespace

void CapturedGraph::set_recording(Recording recording) {
  forked_streams_.emplace("NPUGraph.capture_end", ResourceClaim::Kind::kStream, device_,
                          static_cast<int>(recording.streams.size()) - 1);
  recording_ = std::move(recording);
  stretches_.push_back({.begin = 0, .end = 0, .accesses = {}});
  for (const Recording::Entry& entry : recording_.entries) {
    Stretch& last = stretches_.back();
    if (entry.is_barrier) {
      const std::size_t next = last.end + 1;
      stretches_.push_back({.begin = next, .end = next, .accesses = {}});
      continue;
    }
    ++last.end;
    if (entry.group) {
      last.accesses.push_back(entry.group->access(/*write=*/false));
    } else {
      last.accesses.insert(last.accesses.end(), entry.accesses.begin(), entry.accesses.end());
      memory_.insert(memory_.end(), entry.accesses.begin(), entry.accesses.end());
    }
    may_race_inside_ |= recording_.streams.size() > 1 && entry.node->is_indexed();
  }
  for (Stretch& stretch : stretches_) {
    remove_repeats(stretch.accesses);
  }
  remove_repeats(memory_);
}

void CapturedGraph::replay(c10::Stream stream) {
  // Queued stretches need no such keeper: see Note [A blocked stream].
  const KeepMapped keep(memory_);
  check_memory();
  const Site site = races::current_site();
  const auto late = std::make_shared<LateAccesses>(
      may_race_inside_ && wants_accesses() ? recording_.entries.size() : 0);
  for (const Stretch& stretch : stretches_) {
    if (backlog::is_blocked(stream)) {
      backlog::add(stream, [graph = shared_from_this(), &stretch, stream, site, late] {
        graph->run(stretch, stream, site, *late);
      });
    } else {
      run(stretch, stream, site, *late);
    }
    if (stretch.end < recording_.entries.size()) {
      recording_.entries[stretch.end].node->run(stream);
    }
  }
}

void CapturedGraph::run(const Stretch& stretch, c10::Stream stream, Site site, LateAccesses& late) {
  const auto run_entries = [&](Accesses& revealed) {
    if (stretch.begin == 0) {
      for (const auto& prologue : recording_.prologues) {
        prologue();
      }
    }
    for (std::size_t place = stretch.begin; place < stretch.end; ++place) {
      const std::size_t before = revealed.size();
      run_entry(place, stream, revealed);
      if (!late.empty()) {
        late[place].append(revealed.begin() + before, revealed.end());
      }
    }
    if (!late.empty() && stretch.end == recording_.entries.size()) {
      check_streams_again(late);
    }
  };
  run_task(stream,
           {.name = "graph replay", .accesses = stretch.accesses, .run = run_entries, .record = {}},
           site);
}

void CapturedGraph::run_entry(std::size_t place, c10::Stream stream, Accesses& revealed) const {
  const Recording::Entry& captured = recording_.entries[place];
  if (!captured.group) {
    run_node(*captured.node, stream, revealed);
    return;
  }
  const auto replacement = captured.group->replacement();
  const Recording::Entry& entry = replacement ? (*replacement)[captured.place_in_group] : captured;
  const KeepMapped keep(entry.accesses);
  check_mapped(entry.accesses);
  revealed.append(entry.accesses);
  run_node(*entry.node, stream, revealed);
}

/// The capture checked the graph's own streams against each other, but knew no index. This goes
/// through the same order again, with what each entry's indices selected in one replay.
void CapturedGraph::check_streams_again(LateAccesses& late) const {
  races::Timeline timeline;
  for (const c10::Stream stream : recording_.streams) {
    timeline.index(stream);
  }
  for (std::size_t place = 0; place < recording_.entries.size(); ++place) {
    const Recording::Entry& entry = recording_.entries[place];
    const check::StreamIndex stream = timeline.index(entry.stream);
    // Forks took ticks of their own, and the entry's clock counts them.
    while (timeline.checker.now() + 1 < entry.clock[stream]) {
      timeline.checker.begin_task(stream);
    }
    timeline.checker.stream_waits(stream, entry.clock);
    if (!entry.group) {
      late[place].append(entry.accesses);
    }
    races::check_task(timeline, entry.stream, entry.name, entry.site, late[place]);
  }
}

void CapturedGraph::check_memory() {
  const std::uint64_t now = segments_released();
  if (mapped_at_ != now) {
    check_mapped(memory_);
    mapped_at_ = now;
  }
}

}  // namespace foothill::runtime
