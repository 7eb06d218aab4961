#include "runtime/graphs/graph.h"

#include <utility>

#include "runtime/base/context.h"
#include "runtime/base/lock.h"
#include "runtime/findings/limits.h"
#include "runtime/memory/settings.h"
#include "runtime/streams/stream.h"
#include "runtime/streams/submit.h"

namespace foothill::runtime {

void Graph::capture_begin(PoolId pool, bool any_thread) {
  TORCH_CHECK(!capture_ && !captured_,
              "This NPUGraph instance already owns a captured graph. To capture a new graph, "
              "create a new instance or call reset().");
  require_emulator("capturing a graph");
  initialize();
  // Source: Ascend/pytorch, torch_npu/csrc/core/npu/NPUGraph.cpp.
  if (settings_from_environment().has_expandable_pinned_memory) {
    limits::refuse("NPUGraph.capture_begin",
                   "ACLGraph capture is not supported when pin_memory_expandable_segments=True.",
                   kFeatureNotSupported);
  }
  const c10::Stream origin = current_stream(current_device());
  auto graph = std::make_shared<CapturedGraph>(pool == PoolId{} ? new_pool_id() : pool,
                                               origin.device_index());
  capture_ = Capture::begin(origin, any_thread);
  in_progress_ = std::move(graph);
  route_.emplace(in_progress_->pool(), [capture = capture_](c10::Stream stream) {
    return Capture::of(stream) == capture;
  });
}

void Graph::capture_end() {
  TORCH_CHECK(capture_, "Called NPUGraph::capture_end without a capture in progress.");
  CapturedGraph& graph = *in_progress_;
  try {
    TORCH_CHECK(current_stream(graph.device()) == capture_->origin(),
                "Capture must end on the same stream it began on.");
    graph.set_recording(capture_->end());
  } catch (const std::exception&) {
    reset();
    throw;
  }
  route_.reset();
  capture_.reset();
  const Lock lock;
  captured_ = std::move(in_progress_);
}

void Graph::replay() {
  const std::shared_ptr<CapturedGraph> graph = captured("replay");
  const c10::Stream stream = current_stream(graph->device());
  Capture::refuse(stream, "replaying a graph");
  initialize();
  adopt_thread();
  graph->replay(stream);
}

void Graph::reset() noexcept {
  if (capture_) {
    capture_->abandon();
  }
  route_.reset();
  capture_.reset();
  in_progress_.reset();
  std::shared_ptr<CapturedGraph> dropped;  // Before the lock, since it holds tensors.
  const Lock lock;
  dropped.swap(captured_);
}

std::shared_ptr<const Recording> Graph::recording(const char* method) const {
  const std::shared_ptr<CapturedGraph> graph = captured(method);
  return {graph, &graph->recording()};
}

PoolId Graph::pool() const {
  return captured("pool()")->pool().id();
}

std::shared_ptr<CapturedGraph> Graph::captured(const char* method) const {
  const Lock lock;
  TORCH_CHECK(captured_, "Called NPUGraph::", method, " without a preceding successful capture.");
  return captured_;
}

}  // namespace foothill::runtime
