// PyTorch's accelerator graph: a recording, and the private pool that keeps its addresses.

#include "runtime/graphs/graph.h"

#include <ATen/core/GraphImplInterface.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <fstream>
#include <optional>
#include <tuple>

#include "runtime/base/context.h"
#include "runtime/memory/allocator.h"
#include "runtime/memory/pinned.h"
#include "runtime/streams/capture.h"
#include "runtime/streams/stream.h"
#include "runtime/streams/submit.h"

namespace foothill::runtime {
namespace {

/// A replay is one task, so it needs each footprint once, as a write if it is ever written.
void deduplicate(std::vector<check::Access>& accesses) {
  const auto bytes = [](const check::Access& access) {
    return std::tuple(access.bytes.run(), access.bytes.lattice(), access.coverage);
  };
  std::ranges::sort(accesses, {}, [&](const check::Access& access) {
    return std::pair(bytes(access), !access.write);
  });
  accesses.erase(std::ranges::unique(accesses, {}, bytes).begin(), accesses.end());
}

class Graph final : public at::GraphImplInterface {
 public:
  Graph() = default;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() override { reset(); }

  void capture_begin(c10::MempoolId_t pool, at::GraphCaptureMode mode) override {
    TORCH_CHECK(!capture_ && !recording_,
                "This NPUGraph instance already owns a captured graph. To capture a new graph, "
                "create a new instance or call reset().");
    require_emulator("capturing a graph");
    initialize();
    const c10::Stream origin = current_stream(current_device());
    const bool any_thread =
        mode == at::GraphCaptureMode::Default || mode == at::GraphCaptureMode::Global;
    pool_ = pool == c10::MempoolId_t{} ? new_pool_id() : pool;
    capture_ = Capture::begin(origin, pool_, any_thread);
    device_ = origin.device_index();
    retain_pool(pool_);
  }

  void capture_end() override {
    TORCH_CHECK(capture_, "Called NPUGraph::capture_end without a capture in progress.");
    try {
      TORCH_CHECK(current_stream(device_) == capture_->origin(),
                  "Capture must end on the same stream it began on.");
      recording_ = capture_->end();
    } catch (const c10::Error&) {
      reset();
      throw;
    }
    capture_.reset();
    deduplicate(recording_->accesses);
    checked_at_.reset();
  }

  void instantiate() override { recorded("instantiate"); }

  void replay() override {
    const Recording& recording = recorded("replay");
    const c10::Stream stream = current_stream(device_);
    Capture::refuse(stream, "replaying a graph");
    check_memory(recording);
    const auto run = [&](Accesses& /*revealed*/) {
      for (const Recording::Entry& entry : recording.entries) {
        entry.step(stream);
      }
    };
    submit(stream,
           {.name = "graph replay", .accesses = recording.accesses, .run = run, .record = {}});
  }

  void reset() noexcept override {
    if (capture_ || recording_) {
      release_pool(pool_);
    }
    if (capture_) {
      capture_->abandon();
    }
    capture_.reset();
    recording_.reset();
  }

  c10::MempoolId_t pool() const override {
    recorded("pool()");
    return pool_;
  }

  /// A recording can always be dumped.
  void enable_debug_mode() override {}

  /// JSON. Op names are identifiers, and need no escaping.
  void debug_dump(const std::string& path) override {
    const Recording& recording = recorded("debug_dump");
    std::ofstream file(path);
    const char* separator = "";
    file << '[';
    for (const Recording::Entry& entry : recording.entries) {
      file << std::exchange(separator, ",") << R"(
  {"name": ")"
           << entry.name << R"(", "stream": )" << entry.stream.id() << '}';
    }
    file << "\n]\n" << std::flush;
    TORCH_CHECK(file.good(), "foothill: cannot write the graph to ", path);
  }

 private:
  const Recording& recorded(const char* method) const {
    if (!recording_) {
      TORCH_CHECK(false, "Called NPUGraph::", method, " without a preceding successful capture.");
    }
    return *recording_;
  }

  /// A card would fault on memory that has gone back to the driver. The host must not.
  void check_memory(const Recording& recording) {
    const std::uint64_t now = segments_released();
    if (checked_at_ == now) {
      return;
    }
    for (const check::Access& access : recording.accesses) {
      const check::Range bytes = access.bytes.hull();
      const auto* first = std::bit_cast<const void*>(bytes.begin);
      TORCH_CHECK(pinned_block(first) != nullptr || is_mapped(first, bytes.end - bytes.begin),
                  "foothill: this graph uses a tensor that has been freed since the capture, and "
                  "whose memory empty_cache() has released. Keep every tensor that a graph reads "
                  "or writes alive for as long as you replay it.");
    }
    checked_at_ = now;
  }

  std::shared_ptr<Capture> capture_;
  std::optional<Recording> recording_;
  c10::MempoolId_t pool_;
  c10::DeviceIndex device_ = 0;
  std::optional<std::uint64_t> checked_at_;
};

}  // namespace

c10::MempoolId_t new_pool_id() {
  static std::atomic<std::uint64_t> last = 0;
  return {0, ++last};
}

void install_graphs() {
  at::GraphImplRegistry()->Register(
      c10::DeviceTypeName(kNpu, /*lower_case=*/false),
      [](const at::GraphImplArgs& /*args*/) { return std::make_unique<Graph>(); });
}

}  // namespace foothill::runtime
