#include "distributed/collectives.h"

#include <c10/util/accumulate.h>

#include <algorithm>
#include <vector>

#include "rules/compatible_impl.h"
#include "runtime/findings/limits.h"

namespace foothill::distributed::collectives {
namespace {

using Widening = Request::Widening;

/// One span for each rank.
using Shares = std::vector<Span>;

void check_one_each(const Request& request, at::TensorList tensors) {
  TORCH_CHECK_VALUE(std::ssize(tensors) == request.size, request.schedule.name,
                    ": expected a list of ", request.size, " tensors, one for each rank, but got ",
                    tensors.size());
}

void check_pairs(at::TensorList outputs, at::TensorList inputs) {
  TORCH_CHECK(!inputs.empty(), "Tensor list must be nonempty");
  TORCH_CHECK(outputs.size() == inputs.size(), "Expected as many outputs as inputs, but got ",
              outputs.size(), " and ", inputs.size());
}

void check_list_at_root(const Request& request, at::TensorList tensors) {
  if (request.rank == request.schedule.root) {
    check_one_each(request, tensors);
  } else {
    TORCH_CHECK_VALUE(tensors.empty(), request.schedule.name, ": only the root may pass a list");
  }
}

Shares write_each(Request& request, at::TensorList tensors, Strides strides) {
  Shares shares;
  for (const at::Tensor& tensor : tensors) {
    shares.push_back(request.write(tensor, strides));
  }
  return shares;
}

Shares read_each(Request& request, at::TensorList tensors, Strides strides) {
  Shares shares;
  for (const at::Tensor& tensor : tensors) {
    shares.push_back(request.read(tensor, strides));
  }
  return shares;
}

Shares split_evenly(const Request& request, Span whole) {
  const std::int64_t count = whole.count / request.size;
  Shares shares;
  for (int rank = 0; rank < request.size; ++rank) {
    shares.push_back(whole.slice(rank * count, count));
  }
  return shares;
}

Shares split_rows(const Request& request, Span whole, std::int64_t rows, Splits splits) {
  if (splits.empty()) {
    TORCH_CHECK(rows % request.size == 0,
                "Tensor's dim 0 does not divide equally across group size");
    return split_evenly(request, whole);
  }
  TORCH_CHECK(std::ssize(splits) == request.size,
              "Number of tensor splits not equal to group size");
  TORCH_CHECK(std::ranges::min(splits) >= 0, "Split sizes must not be negative, but got ", splits);
  TORCH_CHECK(std::ranges::max(splits) <= rows && c10::sum_integers(splits) == rows,
              "Split sizes doesn't match total dim 0 size");
  const std::int64_t width = rows == 0 ? 0 : whole.count / rows;
  Shares shares;
  std::int64_t first = 0;
  for (const std::int64_t split : splits) {
    shares.push_back(whole.slice(first, split * width));
    first += split * width;
  }
  return shares;
}

void send_shares(Request& request, const Shares& shares) {
  for (int peer = 0; peer < std::ssize(shares); ++peer) {
    request.schedule.sends.push_back({.peer = peer, .span = shares[peer]});
  }
}

void receive_shares(Request& request, const Shares& shares) {
  for (int peer = 0; peer < std::ssize(shares); ++peer) {
    request.schedule.receives.push_back({.peer = peer, .span = shares[peer]});
  }
}

void add_reduce_scatter(Request& request, Span output, Shares shares) {
  TORCH_CHECK(output.count == shares[request.rank].count, request.schedule.name,
              ": the output has ", output.count,
              " elements, but this rank's share of the input has ", shares[request.rank].count);
  std::int64_t first = 0;
  for (int rank = 0; rank < request.rank; ++rank) {
    first += shares[rank].count;
  }
  request.schedule.reductions.push_back(
      {.inputs = std::move(shares), .output = output, .first = first});
}

void add_even_reduce_scatter(Request& request, Span output, Span input) {
  TORCH_CHECK(input.type == output.type,
              "input tensor must be the same type as the output tensor.");
  TORCH_CHECK(input.count == output.count * request.size,
              "input tensor must be the same size as output size times world size");
  request.schedule.reductions.push_back(
      {.inputs = {input}, .output = output, .first = request.rank * output.count});
}

void add_all_gather(Request& request, const Shares& outputs, Span input) {
  send_shares(request, Shares(request.size, input));
  receive_shares(request, outputs);
}

void add_even_all_gather(Request& request, Span output, Span input) {
  TORCH_CHECK(input.type == output.type, "output tensor must have the same type as input tensor");
  TORCH_CHECK(output.count == input.count * request.size,
              "output tensor size must be equal to world_size times input tensor size");
  add_all_gather(request, split_evenly(request, output), input);
}

/// A rank's input may still be on its way when what it receives lands on the same bytes.
Span read_beside(Request& request, const at::Tensor& input, at::TensorList outputs) {
  const auto overlaps = [&](const at::Tensor& output) { return input.is_alias_of(output); };
  return std::ranges::any_of(outputs, overlaps) ? request.read_copy(input) : request.read(input);
}

}  // namespace

void all_reduce(Request& request, const at::Tensor& tensor, const ReduceOp& op) {
  const Span span = request.update(tensor);
  request.schedule.reductions.push_back({.inputs = {span}, .output = span});
  request.reduce_with(op, "allreduce", Widening::kBytesAndBools);
}

void all_reduce_coalesced(Request& request, at::TensorList tensors, const ReduceOp& op) {
  check_pairs(tensors, tensors);
  for (const at::Tensor& tensor : tensors) {
    if (tensor.dtype() != tensors.front().dtype()) {
      runtime::limits::refuse(request.schedule.name, "Tensors must have identical type");
    }
    const Span span = request.update(tensor, Strides::kDense);
    request.schedule.reductions.push_back({.inputs = {span}, .output = span});
  }
  request.reduce_with(op, "allreduce_coalesced", Widening::kBytesAndBools);
}

void reduce(Request& request, const at::Tensor& tensor, const ReduceOp& op, std::int64_t root) {
  request.schedule.root = request.member(root, "root");
  const bool is_root = request.rank == root;
  const Span span = is_root ? request.update(tensor) : request.read(tensor);
  request.schedule.reductions.push_back(
      {.inputs = {span}, .output = is_root ? std::optional(span) : std::nullopt});
  request.reduce_with(op, "reduce", Widening::kBytesAndBools);
}

void reduce_scatter(Request& request, const at::Tensor& output, at::TensorList inputs,
                    const ReduceOp& op) {
  check_one_each(request, inputs);
  const Span result = request.write(output);
  add_reduce_scatter(request, result, read_each(request, inputs, Strides::kDense));
  request.reduce_with(op, "reduce_scatter", Widening::kNo);
}

void reduce_scatter_tensor(Request& request, const at::Tensor& output, const at::Tensor& input,
                           Splits splits, const ReduceOp& op) {
  const Span whole = request.read(input);
  if (splits.empty()) {
    add_even_reduce_scatter(request, request.write(output, Strides::kAny), whole);
  } else {
    add_reduce_scatter(request, request.write(output),
                       split_rows(request, whole, input.size(0), splits));
  }
  request.reduce_with(op, "_reduce_scatter_base", Widening::kNo);
}

void reduce_scatter_coalesced(Request& request, at::TensorList outputs, at::TensorList inputs,
                              const ReduceOp& op) {
  check_pairs(outputs, inputs);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Span whole = request.read(inputs[i], Strides::kDense);
    add_even_reduce_scatter(request, request.write(outputs[i], Strides::kDense), whole);
  }
  request.reduce_with(op, "reduce_scatter_tensor_coalesced", Widening::kNo);
}

void all_gather(Request& request, at::TensorList outputs, const at::Tensor& input) {
  check_one_each(request, outputs);
  const Shares shares = write_each(request, outputs, Strides::kDense);
  add_all_gather(request, shares, request.read(input));
}

void all_gather_tensor(Request& request, const at::Tensor& output, const at::Tensor& input,
                       Splits splits) {
  const Span own = request.read(input);
  const Span whole = request.write(output);
  if (splits.empty()) {
    add_even_all_gather(request, whole, own);
  } else {
    add_all_gather(request, split_rows(request, whole, output.size(0), splits), own);
  }
}

void all_gather_coalesced(Request& request, at::TensorList outputs, at::TensorList inputs) {
  check_pairs(outputs, inputs);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Span own = request.read(inputs[i], Strides::kAny);
    add_even_all_gather(request, request.write(outputs[i], Strides::kAny), own);
  }
}

void broadcast(Request& request, const at::Tensor& tensor, std::int64_t root) {
  Schedule& schedule = request.schedule;
  schedule.root = request.member(root, "root");
  if (request.rank != root) {
    schedule.receives.push_back({.peer = schedule.root, .span = request.write(tensor)});
    return;
  }
  send_shares(request, Shares(request.size, request.read(tensor)));
  schedule.sends.erase(schedule.sends.begin() + root);
}

void gather(Request& request, at::TensorList outputs, const at::Tensor& input, std::int64_t root) {
  request.schedule.root = request.member(root, "root");
  check_list_at_root(request, outputs);
  request.schedule.sends.push_back({.peer = request.schedule.root, .span = request.read(input)});
  receive_shares(request, write_each(request, outputs, Strides::kDense));
  if (request.rank == root && !request.on_host && runtime::limits::enforced() &&
      !rules::uses_compatible_impl()) {
    TORCH_WARN("HCCL doesn't support gather at the moment. Implemented with allgather instead.");
  }
}

void scatter(Request& request, const at::Tensor& output, at::TensorList inputs, std::int64_t root) {
  request.schedule.root = request.member(root, "root");
  check_list_at_root(request, inputs);
  // Source: Ascend/pytorch, ProcessGroupHCCL::scatter.
  for (std::size_t i = 0; i < inputs.size() && !request.on_host; ++i) {
    const auto refuse = [&](const char* what, const auto& expected, const auto& got) {
      runtime::limits::refuse_value(
          request.schedule.name,
          c10::str("ProcessGroupHCCL::scatter: invalid tensor ", what, " at index ", i,
                   " (expected ", expected, ", got ", got, ')'));
    };
    if (inputs[i].dtype() != output.dtype()) {
      refuse("type", output.dtype(), inputs[i].dtype());
    } else if (inputs[i].sizes() != output.sizes()) {
      refuse("size", output.sizes(), inputs[i].sizes());
    }
  }
  request.schedule.receives.push_back(
      {.peer = request.schedule.root, .span = request.write(output)});
  send_shares(request, read_each(request, inputs, Strides::kAny));
}

void all_to_all(Request& request, at::TensorList outputs, at::TensorList inputs) {
  check_one_each(request, outputs);
  check_one_each(request, inputs);
  receive_shares(request, write_each(request, outputs, Strides::kContiguous));
  for (int peer = 0; peer < request.size; ++peer) {
    request.schedule.sends.push_back(
        {.peer = peer, .span = read_beside(request, inputs[peer], outputs)});
  }
}

void all_to_all_single(Request& request, const at::Tensor& output, const at::Tensor& input,
                       Splits output_splits, Splits input_splits) {
  const Span results = request.write(output);
  const Span whole = read_beside(request, input, output);
  TORCH_CHECK(input.dim() >= 1 && output.dim() >= 1,
              "Scalar tensors (0-dim tensors) are not supported in alltoall.");
  send_shares(request, split_rows(request, whole, input.size(0), input_splits));
  receive_shares(request, split_rows(request, results, output.size(0), output_splits));
}

void send(Request& request, const at::Tensor& tensor, int peer) {
  request.schedule.channel = {.role = Role::kSend, .peer = request.member(peer, "destination")};
  request.schedule.sends.push_back({.peer = peer, .span = request.read(tensor)});
}

void receive(Request& request, const at::Tensor& tensor, int peer) {
  request.schedule.channel = {.role = Role::kReceive, .peer = request.member(peer, "source")};
  request.schedule.receives.push_back({.peer = peer, .span = request.write(tensor)});
}

void receive_from_any(Request& request, const at::Tensor& tensor) {
  runtime::limits::refuse(request.schedule.name, "ProcessGroupHCCL does not support recv");
  request.schedule.channel = {.role = Role::kReceiveFromAny};
  request.schedule.receives.push_back({.peer = -1, .span = request.write(tensor)});
}

}  // namespace foothill::distributed::collectives
