#include "distributed/standing_rank.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace foothill::distributed::standing_rank {
namespace {

class LikeMindedPeers final : public Peers {
 public:
  explicit LikeMindedPeers(const Group& group) : group_(group) {}

  int size() const override { return group_.size(); }

  void all_reduce(const at::Tensor& values, c10d::ReduceOp::RedOpType op,
                  Timeout /*timeout*/) override {
    if (op == c10d::ReduceOp::SUM) {
      values.mul_(size());
    } else if (op == c10d::ReduceOp::PRODUCT) {
      values.pow_(size());
    } else if (op == c10d::ReduceOp::BXOR && size() % 2 == 0) {
      values.zero_();
    }
  }

  /// Without a share of its own, as after another rank's broadcast, an output stays as it is.
  void transfer(const Schedule& schedule) override {
    std::vector<Span> own;
    for (const auto& [peer, span] : schedule.sends) {
      if (peer == group_.rank) {
        own.push_back(span);
      }
    }
    // A coalesced call has a share for each of its tensors, in order.
    const std::size_t per_share =
        own.empty() ? 1 : std::max<std::size_t>(1, schedule.receives.size() / own.size());
    for (std::size_t index = 0; !own.empty() && index < schedule.receives.size(); ++index) {
      repeat(own.at(index / per_share).bytes(), schedule.receives[index].span.bytes());
    }
  }

 private:
  /// The shares of an uneven call differ in length.
  static void repeat(std::span<const std::byte> from, std::span<std::byte> to) {
    for (std::size_t done = 0; !from.empty() && done < to.size(); done += from.size()) {
      std::memmove(to.data() + done, from.data(), std::min(from.size(), to.size() - done));
    }
  }

  const Group& group_;
};

class FinishedWork final : public c10d::Work {
 public:
  FinishedWork(int rank, c10d::OpType type, std::vector<at::Tensor> results)
      : c10d::Work(rank, type), results_(std::move(results)) {
    finish();
  }

  std::vector<at::Tensor> result() override { return results_; }

  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override {
    auto future = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors());
    future->markCompleted(results_);
    return future;
  }

 private:
  std::vector<at::Tensor> results_;
};

std::optional<std::string> absent_sender(const Schedule& schedule, const Group& group) {
  const auto [role, peer] = schedule.channel;
  if (role == Role::kCollective || role == Role::kSend || peer == group.rank) {
    return std::nullopt;
  }
  return c10::str("foothill: the receive at ", schedule.place, " waits for ",
                  peer < 0 ? "another rank" : group.name_of(peer),
                  ", which is absent: with --world-size only ", group.name_of(group.rank),
                  " runs. Where ranks differ, as in a pipeline, run them all: "
                  "foothill run --dry -- torchrun ...");
}

/// Whether the call gives this rank what only the root has.
bool receives_from_root(const Schedule& schedule, const Group& group) {
  return schedule.root >= 0 && schedule.root != group.rank && !schedule.receives.empty();
}

}  // namespace

std::optional<std::string> execute(const Schedule& schedule, const Group& group) {
  if (std::optional<std::string> error = absent_sender(schedule, group)) {
    return error;
  }
  execute::dry::Task::Verdict verdict = schedule.dry_task.decide();
  if (receives_from_root(schedule, group)) {
    // The root is taken to hold what this rank holds, which is so of a model's buffers.
    return std::nullopt;
  }
  if (verdict.computes) {
    LikeMindedPeers peers(group);
    schedule.execute(peers);
  }
  schedule.dry_task.finish(verdict);
  return std::nullopt;
}

c10::intrusive_ptr<c10d::Work> execute_on_host(const Request& request, const Group& group,
                                               c10d::OpType type) {
  if (const std::optional<std::string> error = absent_sender(request.schedule, group)) {
    C10_THROW_ERROR(DistBackendError, *error);
  }
  LikeMindedPeers peers(group);
  request.schedule.execute(peers);
  return c10::make_intrusive<FinishedWork>(
      group.rank, type, request.outputs.empty() ? request.inputs : request.outputs);
}

}  // namespace foothill::distributed::standing_rank
