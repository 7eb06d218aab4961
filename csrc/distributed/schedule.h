#pragma once

#include <ATen/core/Tensor.h>

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <torch/csrc/distributed/c10d/Types.hpp>
#include <vector>

#include "distributed/completion.h"
#include "distributed/fingerprint.h"
#include "distributed/settings.h"
#include "execute/dry/task.h"

namespace foothill::distributed {

class Transport;
struct Schedule;

/// Consecutive elements that the host can reach.
struct Span {
  std::byte* data;
  std::int64_t count;
  at::ScalarType type;

  std::span<std::byte> bytes() const { return {data, count * c10::elementSize(type)}; }
  Span slice(std::int64_t first, std::int64_t length) const {
    return {.data = data + (first * c10::elementSize(type)), .count = length, .type = type};
  }
};

struct Transfer {
  int peer;
  Span span;
};

/// Reduces the inputs, laid end to end, over all ranks.
struct Reduction {
  std::vector<Span> inputs;
  /// Gets the part of the result that starts at `first`.
  std::optional<Span> output;
  std::int64_t first = 0;
};

/// A dense copy that is used in place of a tensor, because of its strides or an overlap.
struct Staging {
  at::Tensor alias;
  at::Tensor dense;
  bool read;
  bool written;
};

/// The other ranks, as a schedule sees them.
class Peers {
 public:
  Peers() = default;
  Peers(const Peers&) = delete;
  Peers& operator=(const Peers&) = delete;
  virtual ~Peers() = default;

  /// With this rank.
  virtual int size() const = 0;
  /// In place, on a flat CPU tensor.
  virtual void all_reduce(const at::Tensor& values, c10d::ReduceOp::RedOpType op,
                          Timeout timeout) = 0;
  /// Makes the schedule's sends and receives.
  virtual void transfer(const Schedule& schedule) = 0;
};

/// The copies, reductions and transfers that make up one call. It refers to device memory by
/// address only, so a graph can run it again.
struct Schedule {
  /// "hccl::all_reduce", and so on. Must live for ever.
  const char* name = nullptr;
  check::Site site = check::Site::kUnknown;
  /// The site and its callers as text, for threads that may not enter Python.
  std::string place;
  std::string callers;
  Timeout timeout{};
  HcclTimeouts hccl_timeouts;
  /// The card's number in its machine, or -1 for a call without tensors.
  int card = -1;
  Channel channel;
  int root = -1;
  std::vector<TypedCount> operands;

  std::vector<Staging> stagings;
  std::vector<Transfer> sends;
  std::vector<Transfer> receives;
  std::vector<Reduction> reductions;
  c10d::ReduceOp::RedOpType op = c10d::ReduceOp::SUM;
  /// For PREMUL_SUM: a CPU tensor without dimensions.
  at::Tensor factor;
  /// Its tensors, in a dry run.
  foothill::execute::dry::Task dry_task;

  Fingerprint fingerprint() const;
  /// Moves the bytes, once the ranks agree.
  void execute(Transport& transport) const;
  void execute(Peers& peers) const;
};

const char* name_of(c10d::ReduceOp::RedOpType op);

}  // namespace foothill::distributed
