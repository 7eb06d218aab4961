"""Every call gives what its definition says, worked out on the CPU from all ranks' inputs."""

import os

import psutil
import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
import torch.distributed.nn.functional as differentiable
import torch_npu
from hccl_ranks import announce, await_event, npu, on_ranks
from torch.distributed import ReduceOp
from torch_npu._C._distributed_c10d import ProcessGroupHCCL

from foothill._compat import collectives

REDUCIBLE = [torch.int8, torch.int16, torch.int32, torch.int64]
REDUCIBLE += [torch.float16, torch.bfloat16, torch.float32]
MOVABLE = [*REDUCIBLE, torch.float64, torch.bool, torch.uint8, torch.uint16, torch.complex64]
FORMULAS = {
    ReduceOp.SUM: lambda stack: stack.sum(0),
    ReduceOp.PRODUCT: lambda stack: stack.prod(0),
    ReduceOp.MIN: lambda stack: stack.amin(0),
    ReduceOp.MAX: lambda stack: stack.amax(0),
    ReduceOp.AVG: lambda stack: stack.sum(0) / len(stack),
}


def inputs(size, *shape, dtype=torch.float32):
    """Every rank's input: small whole numbers, so that any order of reducing gives equal bits."""
    generator = torch.Generator().manual_seed(0)
    return torch.randint(0, 4, (size, *shape), generator=generator).to(dtype)


def same(actual, expected):
    actual = torch.stack(actual) if isinstance(actual, list) else actual
    assert actual.is_npu
    torch.testing.assert_close(actual.cpu(), expected, rtol=0, atol=0)


def blank(*shape, dtype=torch.float32):
    return torch.full(shape, 9).to(dtype).npu()


@on_ranks(1, 2, 3)
def test_reductions(rank, size):
    for dtype in REDUCIBLE:
        for op, formula in FORMULAS.items():
            if op == ReduceOp.PRODUCT and dtype in (torch.int16, torch.bfloat16):
                continue  # The chip refuses it, as test_hccl_set_up.py checks.
            given = inputs(size, size, 5, dtype=dtype)
            expected = formula(given).to(dtype)

            dist.all_reduce(tensor := given[rank].npu(), op)
            same(tensor, expected)

            dist.reduce(tensor := given[rank].npu(), size - 1, op)
            same(tensor, expected if rank == size - 1 else given[rank])

            dist.reduce_scatter(share := blank(5, dtype=dtype), list(given[rank].npu()), op)
            same(share, expected[rank])

            tensor = given[rank].npu()
            collectives.reduce_scatter_single(share := blank(1, 5, dtype=dtype), tensor, op)
            same(share[0], expected[rank])
            same(tensor, given[rank])


@on_ranks(2)
def test_bools_and_bytes_are_reduced_as_integers(rank):
    flags = [[True, True, False], [True, False, False]][rank]
    for op, expected in (ReduceOp.SUM, [1, 1, 0]), (ReduceOp.MIN, [1, 0, 0]):
        dist.all_reduce(tensor := npu(flags, torch.bool), op)
        assert tensor.view(torch.uint8).tolist() == expected
    dist.all_reduce(tensor := npu([200, 100], torch.uint8), ReduceOp.AVG)
    assert tensor.tolist() == [200, 100]


@on_ranks(2, limits="off")
def test_premultiplied_sum(rank):
    """With the limits on, a tensor as the factor counts as 0, as test_hccl_set_up.py checks."""
    for factor in 0.5 + rank, npu([0.5 + rank]):
        op = torch_npu.distributed._make_hccl_premul_sum(factor)
        dist.all_reduce(tensor := npu([2, 4]), op)
        assert tensor.tolist() == [4, 8]
        collectives.reduce_scatter_single(share := blank(1), whole := npu([2, 4]), op)
        assert (share.item(), whole.tolist()) == ([4, 8][rank], [2, 4])


@on_ranks(1, 2, 3)
def test_data_movement(rank, size):
    root = size - 1
    for dtype in MOVABLE:
        given = inputs(size, size, 3, dtype=dtype)
        own = given[rank].npu()

        dist.broadcast(tensor := own.clone(), root)
        same(tensor, given[root])

        dist.all_gather(list(whole := blank(size, size, 3, dtype=dtype)), own)
        same(whole, given)

        for shape in (size * size, 3), (size, size, 3):
            collectives.all_gather_single(whole := blank(*shape, dtype=dtype), own)
            same(whole, given.view(shape))

        dist.scatter(share := blank(3, dtype=dtype), list(own) if rank == root else None, root)
        same(share, given[root, rank])

        dist.all_to_all(list(whole := blank(size, 3, dtype=dtype)), list(own))
        same(whole, given[:, rank])

        dist.all_to_all_single(whole := blank(size, 3, dtype=dtype), own)
        same(whole, given[:, rank])


@on_ranks(3)
def test_gather_works_with_the_vendors_warning(rank, size):
    if rank == 1:
        with pytest.warns(UserWarning, match="HCCL doesn't support gather at the moment"):
            dist.gather(npu([rank]), shares := [blank(1) for _ in range(size)], dst=1)
        assert torch.cat(shares).tolist() == [0, 1, 2]
    else:
        dist.gather(npu([rank]), dst=1)


@on_ranks(3)
def test_uneven_shares_and_empty_ones(rank, size):
    rows = [2, 0, 3]
    given = inputs(size, 5, 2)
    shares = [given[each, : rows[each]] for each in range(size)]

    dist.all_gather(gathered := [blank(count, 2) for count in rows], shares[rank].npu())
    same(torch.cat(gathered), torch.cat(shares))

    whole = blank(5, 2)
    torch_npu.distributed.all_gather_into_tensor_uneven(whole, shares[rank].npu(), rows)
    same(whole, torch.cat(shares))

    dist.reduce_scatter(share := blank(rows[rank], 2), list(given[rank].npu().split(rows)))
    same(share, given.sum(0).split(rows)[rank])

    share = blank(rows[rank], 2)
    torch_npu.distributed.reduce_scatter_tensor_uneven(share, given[rank].npu(), rows, ReduceOp.MAX)
    same(share, given.amax(0).split(rows)[rank])

    whole = blank(size * rows[rank], 2)
    dist.all_to_all_single(whole, given[rank].npu(), [rows[rank]] * size, rows)
    same(whole, torch.cat([each.split(rows)[rank] for each in given]))

    dist.all_reduce(blank(0))
    dist.all_reduce(scalar := npu(rank))
    assert scalar.item() == 3


@on_ranks(2)
def test_an_output_may_be_its_own_input(rank, size):
    given = inputs(size, size, 300_000)

    whole = given[rank].npu()
    collectives.all_gather_single(whole.view(-1), whole[rank])
    same(whole, torch.stack([given[0, 0], given[1, 1]]))

    whole = given[rank].npu()
    collectives.reduce_scatter_single(whole[rank], whole.view(-1))
    same(whole[rank], given.sum(0)[rank])

    whole = given[rank].npu()
    dist.all_to_all_single(whole, whole)
    same(whole, given[:, rank])


@on_ranks(2)
def test_coalesced_forms(rank, size):
    # Enough tensors for their description to outgrow a frame.
    given = [inputs(size, size * count) for count in range(1, 80)]
    for device in None, torch.device("npu", rank):
        tensors = [each[rank].npu() for each in given]
        shares = [blank(len(tensor) // size) for tensor in tensors]
        wholes = [blank(len(tensor) * size) for tensor in tensors]
        with dist._coalescing_manager(device=device):
            for whole, tensor in zip(wholes, tensors, strict=True):
                collectives.all_gather_single(whole, tensor)
        with dist._coalescing_manager(device=device):
            for share, tensor in zip(shares, tensors, strict=True):
                collectives.reduce_scatter_single(share, tensor)
        with dist._coalescing_manager(device=device, async_ops=True) as batch:
            for tensor in tensors:
                dist.all_reduce(tensor)
        batch.wait()
        for each, tensor, share, whole in zip(given, tensors, shares, wholes, strict=True):
            same(whole, each.flatten())
            same(share, each.sum(0).chunk(size)[rank])
            same(tensor, each.sum(0))


@on_ranks(2, 3)
def test_point_to_point(rank, size):
    given = inputs(size, 200_000)
    after, before = (rank + 1) % size, (rank - 1) % size
    own = given[rank].npu()

    works = [dist.isend(own, after), dist.irecv(received := blank(200_000), before)]
    for work in works:
        work.wait()
    same(received, given[before])

    received, echo = blank(200_000), blank(200_000)
    (work,) = dist.batch_isend_irecv(
        [
            dist.P2POp(dist.irecv, received, after),
            dist.P2POp(dist.isend, own, rank),
            dist.P2POp(dist.isend, own, before),
            dist.P2POp(dist.irecv, echo, rank),
        ]
    )
    work.wait()
    same([received, echo], given[[after, rank]])


@on_ranks(2)
def test_messages_arrive_in_order_whatever_their_tags(rank):
    for tag in 5, 7:
        if rank == 0:
            dist.send(npu([tag]), 1, tag=tag)
        else:
            assert dist.recv(tensor := blank(1), 0, tag=12 - tag) == 0
            assert tensor.item() == tag


@on_ranks(4)
def test_subgroups_use_global_ranks(rank):
    pair, _ = dist.new_subgroups_by_enumeration([[0, 2], [1, 3]])
    dist.all_reduce(total := npu([rank]), group=pair)
    dist.broadcast(last := npu([rank]), 2 + rank % 2, group=pair)
    assert (total.item(), last.item()) == [(2, 2), (4, 3)][rank % 2]
    dist.destroy_process_group(pair)
    dist.all_reduce(total)
    assert total.item() == 12


@on_ranks(2)
def test_object_collectives(rank, size):
    objects = [{"rank": each, "text": "é" * 5000 * each} for each in range(size)]
    dist.all_gather_object(gathered := [None] * size, objects[rank])
    assert gathered == objects
    dist.broadcast_object_list(box := [objects[rank]], 1)
    assert box == [objects[1]]
    dist.scatter_object_list(box, objects if rank == 0 else None)
    assert box == [objects[rank]]
    dist.gather_object(objects[rank], gathered := [None] * size if rank == 0 else None)
    assert gathered == [objects, None][rank]
    (dist.recv_object_list if rank else dist.send_object_list)(box, 1 - rank)
    assert box == [objects[0]]


@on_ranks(2)
def test_functional_collectives(rank, size):
    given, world = inputs(size, 4, 2), dist.group.WORLD
    own = given[rank].npu()
    same(functional.all_reduce(own, "avg", world) + 0, given.mean(0))
    same(functional.broadcast(own, 1, world) + 0, given[1])
    same(
        collectives.functional_collective("all_gather")(own, 1, world) + 0,
        torch.cat(list(given), 1),
    )
    same(
        collectives.functional_collective("reduce_scatter")(own, "sum", 0, world) + 0,
        given.sum(0).chunk(2)[rank],
    )
    swapped = torch.cat([each.chunk(2)[rank] for each in given])
    same(functional.all_to_all_single(own, None, None, world) + 0, swapped)
    for result in functional.all_reduce_coalesced([own, own], "max", world):
        same(result + 0, given.amax(0))
    same(own, given[rank])


@on_ranks(2)
def test_gradients_flow_back_through_collectives(rank):
    own, weights = npu([1, 2]).requires_grad_(), npu([1, 2, 3, 4]) * (rank + 1)
    for gather in (
        lambda: collectives.functional_collective("all_gather")(own, 0, dist.group.WORLD),
        lambda: torch.cat(differentiable.all_gather(own)),
        lambda: differentiable._all_gather_base(blank(4), own),
    ):
        (gradient,) = torch.autograd.grad((gather() * weights).sum(), own)
        assert gradient.tolist() == [[3, 6], [9, 12]][rank]


@pytest.mark.slow
@on_ranks(2)
def test_functional_collectives_compile():
    compiled = torch.compile(
        lambda x: functional.all_reduce(x * 2, "sum", dist.group.WORLD) + 1, fullgraph=True
    )
    assert compiled(npu([1, 2])).tolist() == [5, 9]


@pytest.mark.slow
@on_ranks(2)
def test_thousands_of_calls_may_be_pending(rank):
    if rank == 1:
        await_event("all started")
    counts = npu(range(3000))
    works = [dist.all_reduce(count, async_op=True) for count in counts]
    announce("all started")
    works[-1].wait()
    assert counts.tolist() == list(range(0, 6000, 2))


@on_ranks(2)
def test_a_destroyed_group_leaves_no_thread_or_socket():
    def held_after(groups):
        for _ in range(groups):
            dist.all_reduce(npu([1]), group=(group := dist.new_group()))
            dist.destroy_process_group(group)
        return psutil.Process().num_threads() + psutil.Process().num_fds()

    # A thread can stay listed for a moment after it has been joined.
    assert held_after(1) + 10 > held_after(10)


@on_ranks(2)
def test_futures_hold_the_devices_tensors(rank):
    work = dist.all_reduce(tensor := npu([rank + 1]), async_op=True)
    doubled = work.get_future().then(lambda future: future.value()[0] * 2)
    assert doubled.wait().item() == 6
    assert work.get_future().wait()[0] is tensor
    dist.barrier(async_op=True).get_future().wait()


@on_ranks(2, timeout=None)
def test_ways_to_make_the_group(rank, size, tmp_path):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    options = ProcessGroupHCCL.Options()
    assert options.op_timeout.total_seconds() == 10  # vllm-ascend compares it with the vendor's.
    options.hccl_config = {"hccl_buffer_size": 200, "group_name": "tp"}
    # One store for all, so each group finds what the last one left there.
    store = dist.FileStore(str(tmp_path / "store"))
    for keywords in (
        {},
        {"backend": "cpu:gloo,npu:hccl"},
        {"backend": "hccl", "device_id": rank},
        {"backend": "hccl", "pg_options": options},
    ):
        dist.init_process_group(store=store, rank=rank, world_size=size, **keywords)
        backend = dist.group.WORLD._get_backend(torch.device("npu"))
        assert isinstance(backend, ProcessGroupHCCL)
        dist.all_reduce(tensor := npu([1]))
        assert tensor.item() == 2
        dist.destroy_process_group()
    assert backend.options.hccl_config == options.hccl_config


def test_hccl_is_the_devices_default():
    assert dist.is_hccl_available()
    assert torch_npu.distributed.is_hccl_available()
    assert dist.get_default_backend_for_device("npu") == dist.Backend.HCCL == "hccl"


@on_ranks(2)
def test_one_machine_listens_on_loopback_only():
    connections = psutil.Process().net_connections()
    assert {each.laddr.ip for each in connections if each.status == "LISTEN"} == {"127.0.0.1"}
    dist.barrier()
