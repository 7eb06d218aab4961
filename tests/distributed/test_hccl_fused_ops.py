"""The vendor's ops that contain a collective."""

import torch
import torch.distributed as dist
import torch_npu
from hccl_ranks import on_ranks


def operands(rank):
    """Small integers, whose products and sums float16 holds exactly."""
    generator = torch.Generator().manual_seed(rank)
    shapes = (4, 256), (256, 5), (5,)
    return [torch.randint(-3, 4, shape, generator=generator).half() for shape in shapes]


def summed(ranks):
    return sum(x @ w + bias for x, w, bias in map(operands, ranks))


def comm_name(group, rank):
    return group._get_backend(torch.device("npu")).get_hccl_comm_name(rank)


@on_ranks(4)
def test_a_product_is_summed_over_the_group_that_is_named(rank, size):
    x, w, bias = (each.npu() for each in operands(rank))
    pair = dist.new_group([0, 2])
    result = torch_npu.npu_mm_all_reduce_base(x, w, comm_name(dist.group.WORLD, rank), bias=bias)
    assert torch.equal(result.cpu(), summed(range(size)))
    if rank in (0, 2):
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


@on_ranks(4)
def test_products_gather_and_scatter_their_rows(rank, size):
    x, w, _ = (each.npu() for each in operands(rank))
    name, everyone = comm_name(dist.group.WORLD, rank), [operands(each) for each in range(size)]
    product, rows = torch_npu.npu_all_gather_base_mm(x, w, name, size)
    assert torch.equal(rows.cpu(), torch.cat([each[0] for each in everyone]))
    assert torch.equal(product, rows @ w)
    total = sum(each[0] @ each[1] for each in everyone)[rank : rank + 1]
    assert torch.equal(torch_npu.npu_mm_reduce_scatter_base(x, w, name, size).cpu(), total)
    scales = {"x1_scale": torch.full((4, 1), 2.0).npu(), "x2_scale": torch.full((1, 5), 0.25).npu()}
    result = torch_npu.npu_mm_reduce_scatter_base(
        x.char(), w.char(), name, size, **scales, output_dtype=torch.half, comm_mode="aiv"
    )
    assert torch.equal(result.cpu(), total / 2)


def routed(seed, tokens):
    """Tokens whose largest element is 127, two of four experts for each, and their weights."""
    generator = torch.Generator().manual_seed(seed)
    x = (
        torch.randint(8, (tokens, 32), generator=generator)
        .half()
        .index_fill(1, torch.tensor(0), 127)
    )
    ids = torch.rand(tokens, 4, generator=generator).argsort(1)[:, :2].int()
    return x, ids, torch.randint(4, (tokens, 2), generator=generator) / 4


def mixture(rank, size, x, ids, weights, quant_mode=0, **options):
    """Expert `e` multiplies by `e + 1`. Returns the mixture, and what dispatch gave."""
    group = comm_name(dist.group.WORLD, rank), size, rank, 4
    sent = torch_npu.npu_moe_distribute_dispatch_v2(
        x, ids, *group, quant_mode=quant_mode, **options
    )
    rows, scales, assist, counts, ends = sent[:5]
    is_second = torch.arange(len(rows), device="npu") >= counts[0]
    factors = (2 * rank + 1 + is_second) * (scales if quant_mode else 1)
    results = (rows * factors.unsqueeze(1)).half()
    return torch_npu.npu_moe_distribute_combine_v2(
        results, ids, assist, ends, weights, *group, **options
    ), sent


def mixed(x, ids, weights):
    return (x * (weights * (ids + 1)).sum(1, keepdim=True)).half()


@on_ranks(2)
def test_tokens_go_to_their_experts_and_come_back(rank, size):
    everyone = [routed(each, tokens=3 + 2 * each) for each in range(size)]
    picks = [x[(ids == 2 * rank + local).any(1)] for local in (0, 1) for x, ids, _ in everyone]
    for quant_mode in (0, 2):
        tensors = (each.npu() for each in everyone[rank])
        result, sent = mixture(rank, size, *tensors, quant_mode, global_bs=5 * size)
        assert torch.equal(result.cpu(), mixed(*everyone[rank]))
        assert sent[4].tolist() == torch.tensor([len(each) for each in picks]).cumsum(0).tolist()
        assert torch.equal(sent[0][: sent[4][-1]].cpu().half(), torch.cat(picks))


@on_ranks(2)
def test_a_graph_replays_an_exchange_with_new_experts_and_a_mask(rank, size):
    tensors = [each.npu() for each in routed(rank, 4)]
    active = torch.ones(4, dtype=torch.bool, device="npu")
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        result, _ = mixture(rank, size, *tensors, x_active_mask=active)
    fresh = routed(rank + size, 4)
    for tensor, values in zip(tensors, fresh, strict=True):
        tensor.copy_(values)
    active[3] = False
    graph.replay()
    assert torch.equal(result.cpu(), mixed(*fresh) * active.cpu().unsqueeze(1))
