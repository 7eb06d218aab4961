#include "distributed/schedule.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/InferenceMode.h>

#include <array>
#include <cstring>
#include <limits>
#include <string_view>

#include "distributed/transport.h"

namespace foothill::distributed {
namespace {

using c10d::ReduceOp;

/// Complex numbers come as pairs of real ones.
at::Tensor real_tensor(Span span) {
  const std::int64_t parts = c10::isComplexType(span.type) ? 2 : 1;
  return at::from_blob(span.data, {span.count * parts}, c10::toRealValueType(span.type));
}

/// A dtype that gloo can reduce, and that holds every value of `type`.
at::ScalarType carrier_for(at::ScalarType type) {
  switch (type) {
    case at::kBool:
    case at::kByte:
    case at::kShort:
      return at::kInt;
    case at::kUInt16:
    case at::kUInt32:
    case at::kUInt64:
      return at::kLong;
    default:
      return c10::isFloat8Type(type) ? at::kFloat : c10::toRealValueType(type);
  }
}

at::Tensor joined(std::span<const Span> spans, at::ScalarType type) {
  std::int64_t count = 0;
  for (const Span span : spans) {
    count += real_tensor(span).numel();
  }
  at::Tensor whole = at::empty({count}, type);
  std::int64_t first = 0;
  for (const Span span : spans) {
    const at::Tensor part = real_tensor(span);
    whole.narrow(0, first, part.numel()).copy_(part);
    first += part.numel();
  }
  return whole;
}

void execute_reduction(const Schedule& schedule, const Reduction& reduction, Peers& peers) {
  const auto& [inputs, output, first] = reduction;
  const at::ScalarType type = inputs.front().type;
  const bool in_place = inputs.size() == 1 && output && output->data == inputs.front().data &&
                        output->count == inputs.front().count &&
                        carrier_for(type) == c10::toRealValueType(type);
  const at::Tensor values = in_place ? real_tensor(*output) : joined(inputs, carrier_for(type));
  if (values.numel() == 0) {
    return;
  }
  // Flipping the top bit gives uint64 values their own order as int64 ones.
  const bool flips =
      type == at::kUInt64 && (schedule.op == ReduceOp::MIN || schedule.op == ReduceOp::MAX);
  const auto flip = [&] {
    if (flips) {
      values.bitwise_xor_(std::numeric_limits<std::int64_t>::min());
    }
  };
  if (schedule.op == ReduceOp::PREMUL_SUM) {
    values.copy_(values.mul(schedule.factor));
  }
  const bool sums = schedule.op == ReduceOp::AVG || schedule.op == ReduceOp::PREMUL_SUM;
  flip();
  peers.all_reduce(values, sums ? ReduceOp::SUM : schedule.op, schedule.timeout);
  flip();
  if (!output) {
    return;
  }
  const at::Tensor target = real_tensor(*output);
  const at::Tensor result =
      values.narrow(0, first * (c10::isComplexType(type) ? 2 : 1), target.numel());
  if (schedule.op == ReduceOp::AVG) {
    result.div_(peers.size(), result.is_floating_point()
                                  ? std::nullopt
                                  : std::optional<std::string_view>("trunc"));
  }
  if (!in_place) {
    target.copy_(result);
  }
}

void execute_transfers(const Schedule& schedule, Transport& transport) {
  const Transport::Tag tag = schedule.channel.role == Role::kCollective
                                 ? Transport::Tag::kCollective
                                 : Transport::Tag::kPointToPoint;
  std::vector<Transport::Handle> handles;
  std::vector<Span> own;
  for (const auto& [peer, span] : schedule.receives) {
    if (peer == transport.rank()) {
      own.push_back(span);
    } else if (span.count > 0) {
      handles.push_back(transport.receive(peer, tag, span.bytes()));
    }
  }
  auto target = own.begin();
  for (const auto& [peer, span] : schedule.sends) {
    if (peer == transport.rank()) {
      std::byte* const to = (target++)->data;
      if (span.count > 0 && to != span.data) {
        std::memmove(to, span.data, span.bytes().size());
      }
    } else if (span.count > 0) {
      handles.push_back(transport.send(peer, tag, span.bytes()));
    }
  }
  for (const Transport::Handle& handle : handles) {
    transport.await(handle, schedule.timeout);
  }
}

class ConnectedPeers final : public Peers {
 public:
  explicit ConnectedPeers(Transport& transport) : transport_(transport) {}

  int size() const override { return transport_.size(); }
  void all_reduce(const at::Tensor& values, ReduceOp::RedOpType op, Timeout timeout) override {
    transport_.all_reduce(values, op, timeout);
  }
  void transfer(const Schedule& schedule) override { execute_transfers(schedule, transport_); }

 private:
  Transport& transport_;
};

std::vector<TypedCount> counts_of(std::span<const Transfer> transfers) {
  std::vector<TypedCount> counts;
  for (const auto& [peer, span] : transfers) {
    counts.push_back({.type = span.type, .count = span.count, .peer = peer});
  }
  return counts;
}

}  // namespace

Fingerprint Schedule::fingerprint() const {
  std::vector<TypedCount> reduced;
  for (const Reduction& reduction : reductions) {
    for (const Span span : reduction.inputs) {
      reduced.push_back({.type = span.type, .count = span.count});
    }
  }
  return {.name = std::strrchr(name, ':') + 1,
          .place = place,
          .callers = callers,
          .reduce_op = reductions.empty() ? "" : name_of(op),
          .root = root,
          .operands = operands,
          .reduced = std::move(reduced),
          .sent = counts_of(sends),
          .received = counts_of(receives),
          .card = card,
          .payload = {}};
}

void Schedule::execute(Transport& transport) const {
  ConnectedPeers peers(transport);
  execute(peers);
}

void Schedule::execute(Peers& peers) const {
  const c10::InferenceMode in_case_the_caller_was;
  for (const Staging& staging : stagings) {
    if (staging.read) {
      staging.dense.copy_(staging.alias);
    }
  }
  for (const Reduction& reduction : reductions) {
    execute_reduction(*this, reduction, peers);
  }
  peers.transfer(*this);
  for (const Staging& staging : stagings) {
    if (staging.written) {
      staging.alias.copy_(staging.dense);
    }
  }
}

const char* name_of(ReduceOp::RedOpType op) {
  constexpr auto kNames = std::to_array<const char*>(
      {"SUM", "AVG", "PRODUCT", "MIN", "MAX", "BAND", "BOR", "BXOR", "PREMUL_SUM"});
  return kNames.at(op);
}

}  // namespace foothill::distributed
