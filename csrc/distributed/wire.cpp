#include "distributed/wire.h"

#include <ATen/ops/from_blob.h>
#include <c10/util/ScopeExit.h>

#include <array>
#include <tuple>
#include <utility>
#include <vector>

namespace foothill::distributed {
namespace {

std::vector<at::Tensor> as_tensors(std::span<std::byte> bytes) {
  return {at::from_blob(bytes.data(), {static_cast<std::int64_t>(bytes.size())}, at::kByte)};
}

}  // namespace

Wire::Wire(c10::intrusive_ptr<c10d::Backend> gloo) : gloo_(std::move(gloo)) {}

Wire::~Wire() {
  if (is_stuck_) {
    std::ignore = gloo_.release();  // Its destructor would wait for the thread that is stuck.
  }
}

Wire::Ticket Wire::send(int peer, Tag tag, std::span<std::byte> bytes) {
  std::vector<at::Tensor> tensors = as_tensors(bytes);
  return gloo_->send(tensors, peer, static_cast<int>(tag));
}

Wire::Ticket Wire::receive(int peer, Tag tag, std::span<std::byte> bytes) {
  std::vector<at::Tensor> tensors = as_tensors(bytes);
  return gloo_->recv(tensors, peer, static_cast<int>(tag));
}

// Note [Half a message]
// When a connection ends, gloo wakes those who wait for a message that has not begun, but not those
// whose message is under way. They would sleep until their timeout.
void Wire::await(const Ticket& ticket, Timeout timeout) {
  {
    const std::scoped_lock lock(mutex_);
    TORCH_CHECK(!is_cut_, "The connections are closed.");
    awaited_.insert(ticket.get());
  }
  const auto forget = c10::make_scope_exit([&] {
    const std::scoped_lock lock(mutex_);
    awaited_.erase(ticket.get());
  });
  TORCH_CHECK(ticket->wait(timeout), "The connections are closed.");
}

void Wire::all_reduce(const at::Tensor& tensor, c10d::ReduceOp op, Timeout timeout) {
  std::vector<at::Tensor> tensors = {tensor};
  const Ticket work = gloo_->allreduce(tensors, {.reduceOp = std::move(op), .timeout = timeout});
  const auto done = std::make_shared<Completion>(1);
  const auto future = work->getFuture();
  future->addCallback([done](c10::ivalue::Future& /*future*/) { done->finish(std::nullopt); });
  // After a cut, gloo gets a second to leave the tensor alone. See Note [Half a message].
  Timeout patience = std::chrono::seconds(1);
  while (!done->wait_for(kGlance)) {
    if (is_cut_) {
      patience -= kGlance;
    }
    if (patience <= Timeout::zero()) {
      is_stuck_ = true;
      TORCH_CHECK(false, "The connections are closed.");
    }
  }
  future->waitAndThrow();
}

void Wire::cut() {
  const std::scoped_lock lock(mutex_);
  if (is_cut_) {
    return;
  }
  // gloo closes its connections only when a wait times out, so wait for what nobody sends.
  std::array<std::byte, 1> nothing{};
  for (int peer = 0; peer < size(); ++peer) {
    try {
      if (peer != rank()) {
        receive(peer, Tag::kUnused, nothing)->wait(Timeout(1));
      }
    } catch (const std::exception&) {
      continue;  // That one may have been closed already, which leaves the others open.
    }
  }
  is_cut_ = true;
  for (c10d::Work* work : awaited_) {
    work->abort();
  }
}

}  // namespace foothill::distributed
