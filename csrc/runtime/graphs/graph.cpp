#include "runtime/graphs/graph.h"

#include <algorithm>
#include <bit>
#include <tuple>
#include <utility>
#include <vector>

#include "runtime/base/context.h"
#include "runtime/base/lock.h"
#include "runtime/memory/allocator.h"
#include "runtime/memory/keep_mapped.h"
#include "runtime/memory/pinned.h"
#include "runtime/races/tracker.h"
#include "runtime/streams/stream.h"
#include "runtime/streams/submit.h"

namespace foothill::runtime {
namespace {

/// A replay is one task, so it needs each footprint once, as a write if it is ever written.
std::vector<check::Access> distinct_accesses(const Recording& recording) {
  std::vector<check::Access> accesses;
  for (const Recording::Entry& entry : recording.entries) {
    accesses.insert(accesses.end(), entry.accesses.begin(), entry.accesses.end());
  }
  const auto bytes = [](const check::Access& access) {
    return std::tuple(access.bytes.run(), access.bytes.lattice(), access.coverage);
  };
  std::ranges::sort(accesses, {}, [&](const check::Access& access) {
    return std::pair(bytes(access), !access.write);
  });
  accesses.erase(std::ranges::unique(accesses, {}, bytes).begin(), accesses.end());
  return accesses;
}

/// The capture checked the graph's own streams against each other, but knew no index. This goes
/// through the same order again, with what each entry's indices selected in one replay.
void check_streams_again(const Recording& recording, std::vector<Accesses>& indexed) {
  races::Timeline timeline;
  for (const c10::Stream stream : recording.streams) {
    timeline.index(stream);
  }
  for (std::size_t place = 0; place < recording.entries.size(); ++place) {
    const Recording::Entry& entry = recording.entries[place];
    const check::StreamIndex stream = timeline.index(entry.stream);
    // Forks took ticks of their own, and the entry's clock counts them.
    while (timeline.checker.now() + 1 < entry.clock[stream]) {
      timeline.checker.begin_task(stream);
    }
    timeline.checker.stream_waits(stream, entry.clock);
    indexed[place].append(entry.accesses.begin(), entry.accesses.end());
    races::check_task(timeline, entry.stream, entry.name, entry.site, indexed[place]);
  }
}

void run_nodes(const Recording& recording, c10::Stream stream, bool may_race_inside,
               Accesses& revealed) {
  for (const auto& prologue : recording.prologues) {
    prologue();
  }
  std::vector<Accesses> indexed(may_race_inside ? recording.entries.size() : 0);
  for (std::size_t place = 0; place < recording.entries.size(); ++place) {
    const Node& node = *recording.entries[place].node;
    if (node.is_indexed()) {
      const std::size_t before = revealed.size();
      node.add_indexed_accesses(revealed);
      if (may_race_inside) {
        indexed[place].append(revealed.begin() + before, revealed.end());
      }
    }
    node.run(stream);
  }
  if (may_race_inside) {
    check_streams_again(recording, indexed);
  }
}

}  // namespace

void Graph::capture_begin(PoolId pool, bool any_thread) {
  TORCH_CHECK(!capture_ && !captured_,
              "This NPUGraph instance already owns a captured graph. To capture a new graph, "
              "create a new instance or call reset().");
  require_emulator("capturing a graph");
  initialize();
  const c10::Stream origin = current_stream(current_device());
  capture_ = Capture::begin(origin, any_thread);
  in_progress_ =
      std::make_shared<Captured>(pool == PoolId{} ? new_pool_id() : pool, origin.device_index());
  route_.emplace(in_progress_->pool, [capture = capture_](c10::Stream stream) {
    return Capture::of(stream) == capture;
  });
}

void Graph::capture_end() {
  TORCH_CHECK(capture_, "Called NPUGraph::capture_end without a capture in progress.");
  Captured& graph = *in_progress_;
  try {
    TORCH_CHECK(current_stream(graph.device) == capture_->origin(),
                "Capture must end on the same stream it began on.");
    graph.recording = capture_->end();
  } catch (const c10::Error&) {
    reset();
    throw;
  }
  route_.reset();
  capture_.reset();
  graph.accesses = distinct_accesses(graph.recording);
  graph.may_race_inside = graph.recording.streams.size() > 1 &&
                          std::ranges::any_of(graph.recording.entries, [](const auto& entry) {
                            return entry.node->is_indexed();
                          });
  const Lock lock;
  captured_ = std::move(in_progress_);
}

void Graph::replay() {
  const std::shared_ptr<Captured> graph = captured("replay");
  const c10::Stream stream = current_stream(graph->device);
  Capture::refuse(stream, "replaying a graph");
  const KeepMapped keep(graph->accesses);
  check_memory(*graph);
  const auto run = [&](Accesses& revealed) {
    run_nodes(graph->recording, stream, graph->may_race_inside && wants_accesses(), revealed);
  };
  submit(stream, {.name = "graph replay", .accesses = graph->accesses, .run = run, .record = {}});
}

void Graph::reset() noexcept {
  if (capture_) {
    capture_->abandon();
  }
  route_.reset();
  capture_.reset();
  in_progress_.reset();
  std::shared_ptr<Captured> dropped;  // Before the lock, since it holds tensors.
  const Lock lock;
  dropped.swap(captured_);
}

std::shared_ptr<const Recording> Graph::recording(const char* method) const {
  const std::shared_ptr<Captured> graph = captured(method);
  return {graph, &graph->recording};
}

PoolId Graph::pool() const {
  return captured("pool()")->pool.id();
}

std::shared_ptr<Graph::Captured> Graph::captured(const char* method) const {
  const Lock lock;
  TORCH_CHECK(captured_, "Called NPUGraph::", method, " without a preceding successful capture.");
  return captured_;
}

/// A card would fault on memory that has gone back to the driver. The host must not.
void Graph::check_memory(Captured& graph) {
  const std::uint64_t now = segments_released();
  if (graph.mapped_at == now) {
    return;
  }
  for (const check::Access& access : graph.accesses) {
    const check::Range bytes = access.bytes.hull();
    const auto* first = std::bit_cast<const void*>(bytes.begin);
    TORCH_CHECK(pinned_block(first) != nullptr || is_mapped(first, bytes.end - bytes.begin),
                "foothill: this graph uses a tensor that has been freed since the capture, and "
                "whose memory empty_cache() has released. Keep every tensor that a graph reads "
                "or writes alive for as long as you replay it.");
  }
  graph.mapped_at = now;
}

}  // namespace foothill::runtime
