#include "distributed/work.h"

#include <ATen/ops/empty.h>
#include <c10/core/StreamGuard.h>

#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>
#include <utility>

#include "runtime/memory/allocator.h"
#include "runtime/races/tracker.h"
#include "runtime/streams/backlog.h"
#include "runtime/streams/capture.h"
#include "runtime/streams/stream.h"
#include "runtime/streams/submit.h"

namespace foothill::distributed {
namespace {

/// A graph's steps run one after the other, so this one waits for its peers.
runtime::NodePtr replay_of(const std::shared_ptr<Communicator>& communicator, Workload workload) {
  return runtime::make_node([group = std::weak_ptr(communicator),
                             workload = std::move(workload)](c10::Stream stream) {
    const std::shared_ptr<Communicator> alive = group.lock();
    TORCH_CHECK(alive, "foothill: this graph holds the ", workload.schedules.front()->name, " at ",
                workload.schedules.front()->place, ", whose process group has been destroyed.");
    const std::shared_ptr<Operation> operation = Operation::start(alive, workload, stream);
    operation->wait();
    operation->raise_failure();
  });
}

std::shared_ptr<Operation> start(const std::shared_ptr<Communicator>& communicator,
                                 const Workload& workload, c10::Stream stream) {
  std::shared_ptr<Operation> operation = Operation::start(communicator, workload, stream);
  if (communicator->stands_for_all()) {  // It has nobody to wait for.
    operation->wait();
    operation->raise_failure();
  }
  return operation;
}

/// For a blocked stream. Unlike a graph's step, the call only starts when its turn comes.
void queue(const std::shared_ptr<Communicator>& communicator, const char* name, Workload workload,
           c10::Stream stream, c10::Stream caller) {
  DeadlockDetector::note_caller();
  runtime::backlog::add(stream, [=, workload = std::move(workload)] {
    const runtime::races::CalledOn called_on(caller);
    const auto run = [&](runtime::Accesses& /*revealed*/) {
      start(communicator, workload, stream);
    };
    runtime::run_task(
        stream,
        {.name = name, .accesses = workload.accesses, .run = run, .record = {}, .starts_job = true},
        workload.schedules.front()->site);
  });
}

}  // namespace

c10::intrusive_ptr<Work> Work::launch(const std::shared_ptr<Communicator>& communicator,
                                      const char* name, c10d::OpType type,
                                      std::vector<Request> requests, c10::Stream stream) {
  Workload workload;
  for (Request& request : requests) {
    workload.schedules.push_back(std::make_shared<const Schedule>(std::move(request.schedule)));
    workload.accesses.append(request.accesses);
  }
  const c10::Stream current = runtime::current_stream(stream.device_index());
  if (current != stream) {
    runtime::Event(current).block(stream);
  }
  std::shared_ptr<Operation> operation;
  const auto run = [&](runtime::Accesses& /*revealed*/) {
    operation = start(communicator, workload, stream);
  };
  const auto record = [&](runtime::Accesses& /*revealed*/) {
    return replay_of(communicator, workload);
  };
  // Before the task starts, since a blocking launch can be interrupted.
  for (const check::Access& access : workload.accesses) {
    runtime::begin_use(access.block, stream);
  }
  if (runtime::backlog::is_blocked(stream) && !runtime::Capture::of(stream)) {
    queue(communicator, name, std::move(workload), stream, current);
  } else {
    const runtime::races::CalledOn called_on(current);
    runtime::submit(stream, {.name = name,
                             .accesses = workload.accesses,
                             .run = run,
                             .record = record,
                             .starts_job = true,
                             .site = workload.schedules.front()->site});
  }
  return c10::make_intrusive<Work>(communicator->group().rank, type, stream, std::move(operation),
                                   requests);
}

Work::Work(int rank, c10d::OpType type, c10::Stream stream, std::shared_ptr<Operation> operation,
           std::span<const Request> requests)
    : torch_adapter::Work(rank, type),
      stream_(stream),
      operation_(std::move(operation)),
      end_(stream) {
  for (const Request& request : requests) {
    for (const std::vector<at::Tensor>* tensors : {&request.inputs, &request.outputs}) {
      for (const at::Tensor& tensor : *tensors) {
        if (tensor.numel() > 0) {
          block_uses_.push_back(
              {.storage = tensor.storage().getWeakStorageImpl(), .block = tensor.storage().data()});
        }
      }
    }
    const std::vector<at::Tensor>& shown =
        request.outputs.empty() ? request.inputs : request.outputs;
    results_.insert(results_.end(), shown.begin(), shown.end());
  }
  const c10::StreamGuard guard(stream);
  future_ = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors(),
                                                     std::vector{stream.device()});
  if (results_.empty()) {
    // A future takes an event only on the devices of the storages that it is told of.
    const at::Tensor marker = at::empty({0}, stream.device());
    future_->markCompleted(results_, std::vector{marker.storage().getWeakStorageImpl()});
  } else {
    future_->markCompleted(results_);
  }
}

std::exception_ptr Work::exception() const {
  const std::optional<std::string> failure = operation_ ? operation_->failure() : std::nullopt;
  if (!failure) {
    return nullptr;
  }
  return std::make_exception_ptr(
      c10::DistBackendError({.function = __func__, .file = __FILE__, .line = __LINE__}, *failure));
}

int Work::sourceRank() const {
  TORCH_CHECK(operation_ && operation_->source() >= 0,
              "sourceRank() may only be called on a receive that has ended.");
  return operation_->source();
}

void Work::synchronize() {
  end_.block(runtime::current_stream(stream_.device_index()));
  end_block_uses();
  if (opType_ == c10d::OpType::BARRIER) {
    runtime::synchronize_device(stream_.device_index());
  }
}

bool Work::wait(Timeout timeout) {
  if (operation_ && timeout > Timeout::zero() && timeout < kForever) {
    operation_->wait_at_most(timeout);
  }
  synchronize();
  if (c10d::allow_inflight_collective_as_graph_input()) {
    c10d::unregister_work(c10::intrusive_ptr<Work>::unsafe_reclaim_from_nonowning(this));
  }
  return true;
}

/// As the vendor does, so that memory is free for reuse right after the wait.
void Work::end_block_uses() {
  const std::vector<BlockUse> uses = [this] {
    const std::scoped_lock lock(mutex_);
    return std::exchange(block_uses_, {});
  }();
  for (const auto& [weak, block] : uses) {
    if (const auto storage = weak.lock(); storage && storage->data() == block) {
      runtime::end_use(block, stream_);
    }
  }
}

}  // namespace foothill::distributed
