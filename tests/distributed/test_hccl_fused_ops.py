"""The vendor's ops that contain a collective."""

import torch
import torch.distributed as dist
import torch_npu
from hccl_ranks import on_ranks


def operands(rank):
    """Small integers, whose products and sums float16 holds exactly."""
    generator = torch.Generator().manual_seed(rank)
    return [torch.randint(4, shape, generator=generator).half() for shape in ((3, 8), (8, 5), (5,))]


def summed(ranks):
    return sum(x @ w + bias for x, w, bias in map(operands, ranks))


def comm_name(group, rank):
    return group._get_backend(torch.device("npu")).get_hccl_comm_name(rank)


@on_ranks(3)
def test_a_product_is_summed_over_the_group_that_is_named(rank, size):
    x, w, bias = (each.npu() for each in operands(rank))
    pair = dist.new_group([0, 2])
    result = torch_npu.npu_mm_all_reduce_base(x, w, comm_name(dist.group.WORLD, rank), bias=bias)
    assert torch.equal(result.cpu(), summed(range(size)))
    if rank != 1:
        result = torch_npu.npu_mm_all_reduce_base(x, w, comm_name(pair, rank), bias=bias)
        assert torch.equal(result.cpu(), summed([0, 2]))


@on_ranks(2)
def test_a_graph_replays_the_product_and_its_sum(rank, size):
    x, w, bias = tensors = [each.npu() for each in operands(rank)]
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        result = torch_npu.npu_mm_all_reduce_base(
            x, w, comm_name(dist.group.WORLD, rank), bias=bias
        )
    for tensor, values in zip(tensors, operands(rank + size), strict=True):
        tensor.copy_(values)
    graph.replay()
    assert torch.equal(result.cpu(), summed([2, 3]))
