#pragma once

#include <memory>
#include <vector>

#include "distributed/operation.h"
#include "distributed/request.h"
#include "runtime/streams/event.h"
#include "torch_adapter/collectives.h"

namespace foothill::distributed {

/// A call, or a batch of them, as one task on a stream of the group's.
class Work final : public torch_adapter::Work {
 public:
  /// Submits the requests, behind all that the current stream has been given.
  static c10::intrusive_ptr<Work> launch(const std::shared_ptr<Communicator>& communicator,
                                         const char* name, c10d::OpType type,
                                         std::vector<Request> requests, c10::Stream stream);

  /// `operation` is null during a capture, and on a blocked stream.
  Work(int rank, c10d::OpType type, c10::Stream stream, std::shared_ptr<Operation> operation,
       std::span<const Request> requests);

  bool isCompleted() override { return end_.query(); }
  /// The same for Foothill itself, so it orders nothing.
  bool has_ended() const { return end_.poll(); }
  bool isSuccess() const override { return exception() == nullptr; }
  std::exception_ptr exception() const override;
  int sourceRank() const override;
  std::vector<at::Tensor> result() override { return results_; }

  /// Orders the current stream, and for a barrier the host, after the call.
  void synchronize() override;
  void blockCurrentStream() override { synchronize(); }
  bool wait(Timeout timeout) override;
  /// Complete from the start, as on a card. It orders the stream of whoever uses it.
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override { return future_; }

 private:
  /// A block that must not be reused while the call runs.
  struct BlockUse {
    c10::weak_intrusive_ptr<c10::StorageImpl> storage;
    const void* block;
  };

  void end_block_uses();

  c10::Stream stream_;
  std::shared_ptr<Operation> operation_;
  runtime::Event end_;
  std::vector<at::Tensor> results_;
  std::vector<BlockUse> block_uses_;
  c10::intrusive_ptr<c10::ivalue::Future> future_;
};

}  // namespace foothill::distributed
