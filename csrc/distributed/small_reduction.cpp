#include "distributed/small_reduction.h"

#include <ATen/ops/empty_like.h>
#include <ATen/ops/maximum.h>
#include <ATen/ops/minimum.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "runtime/dry/mode.h"

namespace foothill::distributed::small_reduction {
namespace {

/// So that the fingerprint still fits the mailbox's first frame.
constexpr std::size_t kMostBytes = 128;
/// These are reduced as they are, with no conversion before or after.
constexpr std::array kPlainTypes = {at::kFloat, at::kHalf, at::kBFloat16, at::kInt, at::kLong};
constexpr std::array kPlainOps = {c10d::ReduceOp::SUM, c10d::ReduceOp::AVG, c10d::ReduceOp::MIN,
                                  c10d::ReduceOp::MAX};

class PeersInFingerprints final : public Peers {
 public:
  explicit PeersInFingerprints(const Fingerprints& calls) : calls_(calls) {}

  int size() const override { return static_cast<int>(calls_.size()); }

  /// In the order of the ranks, so that all get the same bits.
  void all_reduce(const at::Tensor& values, c10d::ReduceOp::RedOpType op,
                  Timeout /*timeout*/) override {
    const at::Tensor next = at::empty_like(values);
    for (const auto& [rank, call] : calls_) {
      std::memcpy((rank == 0 ? values : next).mutable_data_ptr(), call.payload.data(),
                  values.nbytes());
      if (rank == 0) {
        continue;
      }
      if (op == c10d::ReduceOp::SUM) {
        values.add_(next);
      } else {
        values.copy_(op == c10d::ReduceOp::MIN ? at::minimum(values, next)
                                               : at::maximum(values, next));
      }
    }
  }

  /// A reduction has no sends or receives.
  void transfer(const Schedule& /*schedule*/) override {}

 private:
  const Fingerprints& calls_;
};

}  // namespace

std::string payload_of(const Schedule& schedule) {
  if (schedule.reductions.size() != 1 || schedule.reductions.front().inputs.size() != 1 ||
      !schedule.stagings.empty() || runtime::dry::is_on()) {
    return {};
  }
  const Span input = schedule.reductions.front().inputs.front();
  if (input.count == 0 || input.bytes().size() > kMostBytes ||
      std::ranges::count(kPlainTypes, input.type) == 0 ||
      std::ranges::count(kPlainOps, schedule.op) == 0) {
    return {};
  }
  return {reinterpret_cast<const char*>(input.data), input.bytes().size()};
}

bool execute(const Schedule& schedule, const Fingerprints& calls) {
  if (std::ranges::any_of(calls, [](const auto& call) { return call.second.payload.empty(); })) {
    return false;
  }
  PeersInFingerprints peers(calls);
  schedule.execute(peers);
  return true;
}

}  // namespace foothill::distributed::small_reduction
