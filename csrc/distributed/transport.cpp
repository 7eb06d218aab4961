#include "distributed/transport.h"

#include <ATen/ops/from_blob.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>
#include <vector>

namespace foothill::distributed {
namespace {

/// How long a wait may last once its connection has ended. See Note [Half a message].
constexpr Timeout kAbortDelay = std::chrono::seconds(1);
/// How long an all-reduce may last once any connection has ended. A peer that leaves with its
/// result is only a few segments ahead of the others.
constexpr Timeout kAllReduceAbortDelay = std::chrono::seconds(10);

std::vector<at::Tensor> as_tensors(std::span<std::byte> bytes) {
  return {at::from_blob(bytes.data(), {static_cast<std::int64_t>(bytes.size())}, at::kByte)};
}

}  // namespace

Transport::Transport(c10::intrusive_ptr<c10d::Backend> gloo) : gloo_(std::move(gloo)) {}

Transport::~Transport() {
  if (is_stuck_) {
    std::ignore = gloo_.release();  // Its destructor would wait for the thread that is stuck.
  }
}

Transport::Handle Transport::send(int peer, Tag tag, std::span<std::byte> bytes) {
  std::vector<at::Tensor> tensors = as_tensors(bytes);
  return {.peer = peer, .work = gloo_->send(tensors, peer, static_cast<int>(tag))};
}

Transport::Handle Transport::receive(int peer, Tag tag, std::span<std::byte> bytes) {
  std::vector<at::Tensor> tensors = as_tensors(bytes);
  return {.peer = peer, .work = gloo_->recv(tensors, peer, static_cast<int>(tag))};
}

// Note [Half a message]
// When a connection ends, gloo wakes those who wait for a message that has not begun, but not those
// whose message is under way. They would sleep until their timeout, so they are aborted. That is
// done with a delay, since an abort also fails a wait whose message has just come whole, from a
// peer that then left in good order.
void Transport::await(const Handle& handle, Timeout timeout) {
  {
    const std::scoped_lock lock(mutex_);
    TORCH_CHECK(!is_disconnected_, "The connections are closed.");
    awaited_.emplace(handle.work.get(), Wait{.peer = handle.peer});
  }
  const auto forget = c10::make_scope_exit([&] {
    const std::scoped_lock lock(mutex_);
    awaited_.erase(handle.work.get());
  });
  TORCH_CHECK(handle.work->wait(timeout), "The connection is closed.");
}

void Transport::abort_waits_for(int peer) {
  has_lost_peer_ = true;
  std::unique_lock lock(mutex_);
  while (!disconnected_.wait_for(lock, kAbortDelay, [this] { return is_disconnected_.load(); })) {
    for (auto& [work, wait] : awaited_) {
      if (wait.peer == peer && std::exchange(wait.is_overdue, true)) {
        work->abort();
      }
    }
  }
}

void Transport::all_reduce(const at::Tensor& tensor, c10d::ReduceOp op, Timeout timeout) {
  std::vector<at::Tensor> tensors = {tensor};
  const auto work = gloo_->allreduce(tensors, {.reduceOp = std::move(op), .timeout = timeout});
  const auto done = std::make_shared<Completion>(1);
  const auto future = work->getFuture();
  future->addCallback([done](c10::ivalue::Future& /*future*/) { done->finish(std::nullopt); });
  // This cannot be aborted, only left behind, so gloo first gets time to let go of the tensor.
  Timeout time_left = kAllReduceAbortDelay;
  while (!done->wait_for(kPollInterval)) {
    if (is_disconnected_) {
      time_left = std::min(time_left, kAbortDelay);
    }
    if (is_disconnected_ || has_lost_peer_) {
      time_left -= kPollInterval;
    }
    if (time_left <= Timeout::zero()) {
      is_stuck_ = true;
      TORCH_CHECK(false, "The connections are closed.");
    }
  }
  future->waitAndThrow();
}

void Transport::disconnect() {
  const std::scoped_lock lock(mutex_);
  if (is_disconnected_) {
    return;
  }
  // gloo closes its connections only when a wait times out, so wait for what nobody sends.
  std::array<std::byte, 1> nothing{};
  for (int peer = 0; peer < size(); ++peer) {
    try {
      if (peer != rank()) {
        receive(peer, Tag::kUnused, nothing).work->wait(Timeout(1));
      }
    } catch (const std::exception&) {
      continue;  // That one may have been closed already, which leaves the others open.
    }
  }
  is_disconnected_ = true;
  disconnected_.notify_all();
  for (const auto& [work, wait] : awaited_) {
    work->abort();
  }
}

}  // namespace foothill::distributed
