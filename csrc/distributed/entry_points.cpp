// The backend's calls, under the names that torch.distributed gives them.

#include "distributed/collectives.h"
#include "distributed/process_group.h"
#include "runtime/base/context.h"

namespace foothill::distributed {
namespace {

using c10d::OpType;
using Handle = ProcessGroupHCCL::Handle;

/// PyTorch's interface has room for a tensor on each of several cards. HCCL takes one.
template <typename Item>
const Item& only(const std::vector<Item>& items) {
  TORCH_CHECK(!items.empty(), "Tensor list must be nonempty");
  TORCH_CHECK(items.size() == 1, "Tensor list mustn't be larger than the number of available NPUs");
  return items.front();
}

at::TensorList list_at_root(const std::vector<ProcessGroupHCCL::Tensors>& lists) {
  return lists.empty() ? at::TensorList() : at::TensorList(only(lists));
}

}  // namespace

Handle ProcessGroupHCCL::allreduce(Tensors& tensors, const c10d::AllreduceOptions& opts) {
  return issue("hccl::all_reduce", OpType::ALLREDUCE, opts.timeout, [&](Request& request) {
    collectives::all_reduce(request, only(tensors), opts.reduceOp);
  });
}

Handle ProcessGroupHCCL::allreduce_coalesced(Tensors& tensors,
                                             const c10d::AllreduceCoalescedOptions& opts) {
  return issue("hccl::all_reduce_coalesced", OpType::ALLREDUCE_COALESCED, opts.timeout,
               [&](Request& request) {
                 collectives::all_reduce_coalesced(request, tensors, opts.reduceOp);
               });
}

Handle ProcessGroupHCCL::reduce(Tensors& tensors, const c10d::ReduceOptions& opts) {
  return issue("hccl::reduce", OpType::REDUCE, opts.timeout, [&](Request& request) {
    collectives::reduce(request, only(tensors), opts.reduceOp, opts.rootRank);
  });
}

Handle ProcessGroupHCCL::reduce_scatter(Tensors& outputs, std::vector<Tensors>& inputs,
                                        const c10d::ReduceScatterOptions& opts) {
  return issue("hccl::reduce_scatter", OpType::REDUCE_SCATTER, opts.timeout, [&](Request& request) {
    collectives::reduce_scatter(request, only(outputs), only(inputs), opts.reduceOp);
  });
}

Handle ProcessGroupHCCL::_reduce_scatter_base(at::Tensor& output, at::Tensor& input,
                                              const c10d::ReduceScatterOptions& opts) {
  return reduce_scatter_uneven(output, input, {}, opts);
}

Handle ProcessGroupHCCL::reduce_scatter_uneven(const at::Tensor& output, const at::Tensor& input,
                                               const std::vector<std::int64_t>& splits,
                                               const c10d::ReduceScatterOptions& opts) {
  return issue("hccl::reduce_scatter_tensor", OpType::_REDUCE_SCATTER_BASE, opts.timeout,
               [&](Request& request) {
                 collectives::reduce_scatter_tensor(request, output, input, splits, opts.reduceOp);
               });
}

Handle ProcessGroupHCCL::reduce_scatter_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                                         const c10d::ReduceScatterOptions& opts) {
  return issue("hccl::reduce_scatter_tensor_coalesced", torch_adapter::kReduceScatterCoalesced,
               opts.timeout, [&](Request& request) {
                 collectives::reduce_scatter_coalesced(request, outputs, inputs, opts.reduceOp);
               });
}

Handle ProcessGroupHCCL::allgather(std::vector<Tensors>& outputs, Tensors& inputs,
                                   const c10d::AllgatherOptions& opts) {
  return issue("hccl::all_gather", OpType::ALLGATHER, opts.timeout, [&](Request& request) {
    collectives::all_gather(request, only(outputs), only(inputs));
  });
}

Handle ProcessGroupHCCL::_allgather_base(at::Tensor& output, at::Tensor& input,
                                         const c10d::AllgatherOptions& opts) {
  return allgather_uneven(output, input, {}, opts);
}

Handle ProcessGroupHCCL::allgather_uneven(const at::Tensor& output, const at::Tensor& input,
                                          const std::vector<std::int64_t>& splits,
                                          const c10d::AllgatherOptions& opts) {
  return issue(
      "hccl::all_gather_into_tensor", OpType::_ALLGATHER_BASE, opts.timeout,
      [&](Request& request) { collectives::all_gather_tensor(request, output, input, splits); });
}

Handle ProcessGroupHCCL::allgather_into_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                                         const c10d::AllgatherOptions& opts) {
  return issue(
      "hccl::all_gather_into_tensor_coalesced", OpType::ALLGATHER_COALESCED, opts.timeout,
      [&](Request& request) { collectives::all_gather_coalesced(request, outputs, inputs); });
}

Handle ProcessGroupHCCL::broadcast(Tensors& tensors, const c10d::BroadcastOptions& opts) {
  return issue("hccl::broadcast", OpType::BROADCAST, opts.timeout, [&](Request& request) {
    collectives::broadcast(request, only(tensors), opts.rootRank);
  });
}

Handle ProcessGroupHCCL::gather(std::vector<Tensors>& outputs, Tensors& inputs,
                                const c10d::GatherOptions& opts) {
  return issue("hccl::gather", OpType::GATHER, opts.timeout, [&](Request& request) {
    collectives::gather(request, list_at_root(outputs), only(inputs), opts.rootRank);
  });
}

Handle ProcessGroupHCCL::scatter(Tensors& outputs, std::vector<Tensors>& inputs,
                                 const c10d::ScatterOptions& opts) {
  return issue("hccl::scatter", OpType::SCATTER, opts.timeout, [&](Request& request) {
    collectives::scatter(request, only(outputs), list_at_root(inputs), opts.rootRank);
  });
}

Handle ProcessGroupHCCL::alltoall(Tensors& outputs, Tensors& inputs,
                                  const c10d::AllToAllOptions& opts) {
  return issue("hccl::all_to_all", OpType::ALLTOALL, opts.timeout,
               [&](Request& request) { collectives::all_to_all(request, outputs, inputs); });
}

Handle ProcessGroupHCCL::alltoall_base(at::Tensor& output, at::Tensor& input,
                                       std::vector<std::int64_t>& output_splits,
                                       std::vector<std::int64_t>& input_splits,
                                       const c10d::AllToAllOptions& opts) {
  return issue(
      "hccl::all_to_all_single", OpType::ALLTOALL_BASE, opts.timeout, [&](Request& request) {
        collectives::all_to_all_single(request, output, input, output_splits, input_splits);
      });
}

Handle ProcessGroupHCCL::send(Tensors& tensors, int peer, int /*tag*/) {
  return issue("hccl::send", OpType::SEND, c10d::kUnsetTimeout,
               [&](Request& request) { collectives::send(request, only(tensors), peer); });
}

Handle ProcessGroupHCCL::recv(Tensors& tensors, int peer, int /*tag*/) {
  return issue("hccl::recv", OpType::RECV, c10d::kUnsetTimeout,
               [&](Request& request) { collectives::receive(request, only(tensors), peer); });
}

Handle ProcessGroupHCCL::recvAnysource(Tensors& tensors, int /*tag*/) {
  return issue("hccl::recv", OpType::RECVANYSOURCE, c10d::kUnsetTimeout,
               [&](Request& request) { collectives::receive_from_any(request, only(tensors)); });
}

Handle ProcessGroupHCCL::barrier(const c10d::BarrierOptions& opts) {
  // A barrier moves no data: see Note [Agreement]. It runs on the card that the group has been
  // using.
  return issue("hccl::barrier", OpType::BARRIER, opts.timeout, [&](Request& request) {
    const c10::Device asked(
        runtime::kNpu, runtime::checked_device(opts.device_ids.empty()
                                                   ? -1
                                                   : static_cast<int>(opts.device_ids.front())));
    const std::scoped_lock lock(mutex_);
    request.device = last_device_.value_or(bound_device_id_.value_or(asked));
  });
}

}  // namespace foothill::distributed
