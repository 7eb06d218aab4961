#pragma once

#include <ATen/core/Tensor.h>

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <torch/csrc/distributed/c10d/Types.hpp>
#include <vector>

#include "distributed/call.h"
#include "distributed/completion.h"

namespace foothill::distributed {

class Wire;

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

/// A dense copy that stands in for a tensor whose own bytes will not do.
struct Staging {
  at::Tensor alias;
  at::Tensor dense;
  bool read;
  bool written;
};

/// All that one call does. It knows device memory by address only, so a graph can run it again.
struct Plan {
  /// "hccl::all_reduce", and so on. Must live for ever.
  const char* name = nullptr;
  std::string place;
  Timeout timeout{};
  Channel channel;
  int root = -1;
  std::vector<Amount> operands;

  std::vector<Staging> stagings;
  std::vector<Transfer> sends;
  std::vector<Transfer> receives;
  std::vector<Reduction> reductions;
  c10d::ReduceOp::RedOpType op = c10d::ReduceOp::SUM;
  /// For PREMUL_SUM: a CPU tensor without dimensions.
  at::Tensor factor;

  Call call() const;
  /// Moves the bytes, once the ranks agree.
  void carry_out(Wire& wire) const;
};

const char* name_of(c10d::ReduceOp::RedOpType op);

}  // namespace foothill::distributed
