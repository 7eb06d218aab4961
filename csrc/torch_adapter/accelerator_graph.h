#pragma once

// The hook behind `torch.accelerator.Graph`. See Note [PyTorch versions].

#include <c10/core/DeviceType.h>

#include <memory>
#include <string>

#include "torch_adapter/version.h"

#if FOOTHILL_TORCH_SINCE(12)
#include <ATen/core/GraphImplInterface.h>
#endif

namespace foothill::torch_adapter {

template <typename Graph>
using DumpGraph = void (*)(const Graph& graph, const std::string& path);

#if FOOTHILL_TORCH_SINCE(12)

template <typename Graph>
class AcceleratorGraph final : public at::GraphImplInterface {
 public:
  explicit AcceleratorGraph(DumpGraph<Graph> dump) : dump_(dump) {}

  void capture_begin(c10::MempoolId_t pool, at::GraphCaptureMode mode) override {
    graph_.capture_begin(
        pool, mode == at::GraphCaptureMode::Default || mode == at::GraphCaptureMode::Global);
  }
  void capture_end() override { graph_.capture_end(); }
  void instantiate() override { graph_.recording("instantiate"); }
  void replay() override { graph_.replay(); }
  void reset() noexcept override { graph_.reset(); }
  c10::MempoolId_t pool() const override { return graph_.pool(); }
  /// A recording can always be dumped.
  void enable_debug_mode() override {}
  void debug_dump(const std::string& path) override { dump_(graph_, path); }

 private:
  Graph graph_;
  DumpGraph<Graph> dump_;
};

/// Has `torch.accelerator.Graph` capture with a `Graph` on this type of device.
template <typename Graph>
void register_accelerator_graph(c10::DeviceType type, DumpGraph<Graph> dump) {
  at::GraphImplRegistry()->Register(c10::DeviceTypeName(type, /*lower_case=*/false),
                                    [dump](const at::GraphImplArgs& /*args*/) {
                                      return std::make_unique<AcceleratorGraph<Graph>>(dump);
                                    });
}

#else

template <typename Graph>
void register_accelerator_graph(c10::DeviceType /*type*/, DumpGraph<Graph> /*dump*/) {}

#endif

}  // namespace foothill::torch_adapter
