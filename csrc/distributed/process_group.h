#pragma once

#include <c10/util/FunctionRef.h>

#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "distributed/request.h"
#include "distributed/settings.h"
#include "distributed/work.h"
#include "torch_adapter/collectives.h"

namespace foothill::distributed {

/// The hccl backend: PyTorch's interface to a communicator.
class ProcessGroupHCCL final : public torch_adapter::Backend {
 public:
  using Tensors = std::vector<at::Tensor>;
  using Handle = c10::intrusive_ptr<c10d::Work>;

  /// Beside the base's fields, `group_id` and `hccl_config`, these are stored and have no effect.
  struct Options : torch_adapter::BackendOptions<Options> {
    Options() : BackendOptions("hccl") {}

    std::string group_id;
    /// It has no effect, as on a card: the group's `timeout` is what counts.
    /// Source: Ascend/pytorch, torch_npu/csrc/distributed/ProcessGroupHCCL.cpp.
    Timeout op_timeout = std::chrono::seconds(10);
    bool is_high_priority_stream = false;
    HcclConfig hccl_config;
  };

  struct Connection {
    /// It has the same ranks, and is the backend's own. For a rank that stands for all, it has no
    /// other. See Note [A standing rank].
    c10::intrusive_ptr<c10d::Backend> gloo;
    /// A number that the ranks on this machine share.
    int machine;
  };

  /// `connect` waits for the other ranks. With `on_host` the backend takes the place of a gloo
  /// group.
  ProcessGroupHCCL(std::function<Connection()> connect, c10::intrusive_ptr<Options> options,
                   int rank, int size, bool on_host);
  ProcessGroupHCCL(const ProcessGroupHCCL&) = delete;
  ProcessGroupHCCL& operator=(const ProcessGroupHCCL&) = delete;
  ~ProcessGroupHCCL() override = default;

  /// Throws unless the host can reach the device's memory.
  static void check_driver();
  /// For the end of the process. Pending calls get a few seconds.
  static void close_all();

  // NOLINTNEXTLINE(readability-const-return-type): PyTorch's signature.
  const std::string getBackendName() const override { return on_host_ ? "gloo" : "hccl"; }
  c10::intrusive_ptr<c10d::Backend::Options> getBackendOptions() override { return options_; }
  c10::intrusive_ptr<Options> options() const { return options_; }
  void setTimeout(Timeout timeout) override { options_->timeout = timeout; }
  /// Lengthens the timeout of each call, until one that was made after this has ended.
  void extend_timeout(Timeout extension);
  /// The id of the group's stream for a peer, or with -1 for collectives. -1 if it has none yet.
  c10::StreamId stream_id(int peer);
  /// Fails what is pending. The next call connects the ranks again.
  void drop_connections();

  Handle allreduce(Tensors& tensors, const c10d::AllreduceOptions& opts) override;
  Handle allreduce_coalesced(Tensors& tensors,
                             const c10d::AllreduceCoalescedOptions& opts) override;
  Handle reduce(Tensors& tensors, const c10d::ReduceOptions& opts) override;

  Handle reduce_scatter(Tensors& outputs, std::vector<Tensors>& inputs,
                        const c10d::ReduceScatterOptions& opts) override;
  Handle _reduce_scatter_base(at::Tensor& output, at::Tensor& input,
                              const c10d::ReduceScatterOptions& opts) override;
  Handle reduce_scatter_uneven(const at::Tensor& output, const at::Tensor& input,
                               const std::vector<std::int64_t>& splits,
                               const c10d::ReduceScatterOptions& opts);
  Handle reduce_scatter_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                         const c10d::ReduceScatterOptions& opts) override;

  Handle allgather(std::vector<Tensors>& outputs, Tensors& inputs,
                   const c10d::AllgatherOptions& opts) override;
  Handle _allgather_base(at::Tensor& output, at::Tensor& input,
                         const c10d::AllgatherOptions& opts) override;
  Handle allgather_uneven(const at::Tensor& output, const at::Tensor& input,
                          const std::vector<std::int64_t>& splits,
                          const c10d::AllgatherOptions& opts);
  Handle allgather_into_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                         const c10d::AllgatherOptions& opts) override;

  Handle broadcast(Tensors& tensors, const c10d::BroadcastOptions& opts) override;
  Handle gather(std::vector<Tensors>& outputs, Tensors& inputs,
                const c10d::GatherOptions& opts) override;
  Handle scatter(Tensors& outputs, std::vector<Tensors>& inputs,
                 const c10d::ScatterOptions& opts) override;

  Handle alltoall(Tensors& outputs, Tensors& inputs, const c10d::AllToAllOptions& opts) override;
  Handle alltoall_base(at::Tensor& output, at::Tensor& input,
                       std::vector<std::int64_t>& output_splits,
                       std::vector<std::int64_t>& input_splits,
                       const c10d::AllToAllOptions& opts) override;

  Handle send(Tensors& tensors, int peer, int tag) override;
  Handle recv(Tensors& tensors, int peer, int tag) override;
  Handle recvAnysource(Tensors& tensors, int tag) override;
  Handle barrier(const c10d::BarrierOptions& opts) override;
  /// Only gloo has it, so it works only in gloo's place.
  void monitoredBarrier(const c10d::BarrierOptions& opts, bool wait_all_ranks) override {
    if (!on_host_) {
      c10d::Backend::monitoredBarrier(opts, wait_all_ranks);
    }
  }

  /// So `batch_isend_irecv` returns one Work for the whole batch, as the vendor's does.
  bool supportsCoalescing() const override { return !on_host_; }
  void startCoalescing() override;
  Handle endCoalescing() override;

  /// The count of collectives, which TORCH_DISTRIBUTED_DEBUG=DETAIL compares. It starts at 0.
  void setSequenceNumberForGroup() override {}
  std::uint64_t getSequenceNumberForGroup() override;

  /// Lets the pending calls end first.
  void shutdown() override;
  void abort() override;

 private:
  struct Batch {
    std::vector<Request> requests;
    /// Kept for the end of the batch. Raised inside it, it would leave PyTorch's own batch open,
    /// which then swallows every later collective.
    std::exception_ptr refusal;
  };

  /// Returns null inside a batch.
  Handle issue(const char* name, c10d::OpType type, Timeout timeout,
               c10::function_ref<void(Request&)> build);
  /// The group's stream for one peer's sends and receives, or with -1 for everything else.
  c10::Stream stream_for(c10::Device device, int peer);
  Timeout timeout_of_call(Timeout asked);
  std::shared_ptr<Communicator> open_communicator();
  std::shared_ptr<Communicator> communicator();
  std::shared_ptr<Communicator> take_communicator();

  std::function<Connection()> connect_;
  c10::intrusive_ptr<Options> options_;
  HcclTimeouts hccl_timeouts_;
  bool on_host_;
  std::optional<Batch> batch_;

  std::mutex mutex_;
  std::shared_ptr<Communicator> communicator_;
  bool must_reconnect_ = false;
  Timeout extension_{};
  /// The first call with that extension.
  c10::intrusive_ptr<Work> extended_call_;
  std::map<std::pair<c10::DeviceIndex, int>, c10::Stream> streams_;
  std::optional<c10::Device> last_device_;
};

}  // namespace foothill::distributed
