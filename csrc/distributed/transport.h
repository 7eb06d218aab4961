#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <map>
#include <mutex>
#include <span>
#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "distributed/completion.h"

namespace foothill::distributed {

/// A connected gloo group, and a way to end every wait on it. Thread safe.
///
/// Between two ranks, the sends with one tag match the receives in the order of posting. The bytes
/// and the handle must live until `await` has returned, or the transport is closed.
class Transport {
 public:
  enum class Tag : std::uint8_t { kFrame, kOverflow, kCollective, kPointToPoint, kUnused };
  struct Handle {
    int peer;
    c10::intrusive_ptr<c10d::Work> work;
  };

  explicit Transport(c10::intrusive_ptr<c10d::Backend> gloo);
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  ~Transport();

  int rank() const { return gloo_->getRank(); }
  int size() const { return gloo_->getSize(); }

  Handle send(int peer, Tag tag, std::span<std::byte> bytes);
  Handle receive(int peer, Tag tag, std::span<std::byte> bytes);
  /// Throws if the connection has ended. At the timeout, gloo ends them all.
  void await(const Handle& handle, Timeout timeout);

  /// In place, on a flat CPU tensor. One at a time.
  void all_reduce(const at::Tensor& tensor, c10d::ReduceOp op, Timeout timeout);

  /// For a peer whose connection has ended: makes the waits that depend on it throw.
  /// Returns only after `disconnect`. See Note [Half a message].
  void abort_waits_for(int peer);

  /// Ends every connection for good. The peers notice at once.
  void disconnect();

 private:
  struct Wait {
    int peer;
    /// Whether `abort_waits_for` has seen it once already.
    bool is_overdue = false;
  };

  c10::intrusive_ptr<c10d::Backend> gloo_;
  std::mutex mutex_;
  std::condition_variable disconnected_;
  std::map<c10d::Work*, Wait> awaited_;
  std::atomic<bool> has_lost_peer_ = false;
  std::atomic<bool> is_disconnected_ = false;
  std::atomic<bool> is_stuck_ = false;
};

}  // namespace foothill::distributed
