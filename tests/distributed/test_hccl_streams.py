"""A collective is a task on a stream of its own: its order, its memory, and graphs of it."""

import os

import pytest
import torch
import torch.distributed as dist
from hccl_ranks import announce, await_event, npu, on_ranks

import foothill
from foothill._compat import collectives


def late_on_rank_1(rank, call, event="started"):
    """Makes the call on both ranks, but on rank 1 only once rank 0's has returned."""
    if rank == 1:
        await_event(event)
    result = call()
    if rank == 0:
        announce(event)
    return result


@on_ranks(2)
def test_before_the_wait_its_tensors_are_off_limits():
    own, whole = npu([1, 2]), npu([0] * 4)
    for touch in own.neg_, whole.sum, whole[2:].zero_:
        work = collectives.all_gather_single(whole, own, async_op=True)
        with pytest.raises(foothill.RaceError, match=r"wait\(\) on what hccl::all_gather_into"):
            touch()
        work.wait()


@on_ranks(2)
def test_before_the_wait_an_input_may_be_read(rank):
    tensor = npu([rank, rank, 5])
    work = dist.broadcast(tensor[:2], 0, async_op=True)
    assert tensor[2].item() == 5
    if rank == 0:
        assert tensor.tolist() == [0, 0, 5]
    work.wait()


@on_ranks(2)
def test_wait_orders_the_current_stream_and_not_the_host():
    side = torch.npu.Stream()
    dist.all_reduce(tensor := npu([1]))
    with torch.npu.stream(side), pytest.raises(foothill.RaceError, match="hccl::all_reduce"):
        tensor.add(1)

    work = dist.all_reduce(tensor, async_op=True)
    with torch.npu.stream(side):
        work.wait()
        assert tensor.item() == 4


@on_ranks(2)
def test_it_comes_after_the_current_stream_only():
    tensor = npu([0])
    with torch.npu.stream(torch.npu.Stream()):
        tensor.add_(1)
    with pytest.raises(foothill.RaceError, match="hccl::all_reduce"):
        dist.all_reduce(tensor)


def advice(race):
    with pytest.raises(foothill.RaceError) as caught:
        race()
    return str(caught.value)


@on_ranks(2)
def test_the_advice_names_the_streams_of_the_program():
    side, tensor = torch.npu.Stream(), npu([1])
    cure = f"call <stream 0>.wait_stream(<stream {side.stream_id}>)."
    for async_op in (False, True):
        with side:
            work = dist.all_reduce(tensor, async_op=async_op)
            if async_op:
                work.wait()
        text = advice(tensor.zero_)
        assert f"hccl::all_reduce  stream {side.stream_id} " in text and text.endswith(cure)
        torch.npu.synchronize()

    with side:
        work = dist.all_reduce(tensor, async_op=True)
    assert advice(tensor.zero_).endswith("all_reduce returned, with stream 0 current.")
    work.wait()
    torch.npu.synchronize()

    with side:
        tensor.neg_()
    assert advice(lambda: dist.all_reduce(tensor)).endswith(cure)


@on_ranks(2)
def test_the_advice_on_reuse_names_the_stream_that_called_the_collective():
    side, tensor = torch.npu.Stream(), npu([1])
    with side:
        dist.all_reduce(tensor)
    del tensor
    text = advice(lambda: torch.zeros(1, device="npu"))
    assert text.endswith(f"call its record_stream(<stream {side.stream_id}>).")


@on_ranks(2)
def test_an_async_call_returns_before_its_peers_arrive(rank):
    def start():
        work = dist.all_reduce(tensor, async_op=True)
        assert rank == 1 or not work.is_completed()
        return work

    def poll(work):
        while not work.is_completed():
            os.sched_yield()

    ways_to_wait = {
        "wait": lambda work: work.wait(),
        "future": lambda work: work.get_future().wait(),
        "poll": poll,
        "device": lambda _: torch.npu.synchronize(),
        "barrier": lambda _: dist.barrier(),
        "a later call": lambda _: dist.broadcast(npu([0]), 0),
    }
    for name, wait in ways_to_wait.items():
        tensor = npu([1])
        wait(late_on_rank_1(rank, start, name))
        assert tensor.item() == 2, name


@on_ranks(2)
def test_calls_on_one_stream_see_each_others_results(rank):
    def start():
        dist.all_reduce(tensor, async_op=True)
        send = dist.P2POp(dist.isend, tensor, 1 - rank)
        dist.batch_isend_irecv([send, dist.P2POp(dist.irecv, echo, 1 - rank)])
        return dist.all_reduce(echo, async_op=True)

    tensor, echo = npu([1]), npu([0])
    late_on_rank_1(rank, start).wait()
    assert (tensor.item(), echo.item()) == (2, 4)


@on_ranks(2)
def test_a_freed_input_outlives_its_call(rank):
    def start():
        work = collectives.all_gather_single(whole, own, async_op=True)
        own.untyped_storage().resize_(0)
        torch.zeros(1000, device="npu")
        return work

    own, whole = npu([1] * 1000), npu([0] * 2000)
    late_on_rank_1(rank, start).wait()
    assert whole.sum().item() == 2000


@on_ranks(2)
def test_after_the_wait_memory_is_reused_at_once():
    addresses = set()
    for _ in range(5):
        dist.all_reduce(tensor := torch.ones(1000, device="npu"))
        addresses.add(tensor.data_ptr())
        del tensor
    assert len(addresses) == 1


@on_ranks(2, memory="64MiB")
def test_running_out_of_memory_spares_a_pending_call(rank):
    def start():
        return collectives.all_gather_single(whole, torch.ones(2**22, device="npu"), async_op=True)

    whole = torch.zeros(2**23, device="npu")
    work = late_on_rank_1(rank, start)
    with pytest.raises(torch.OutOfMemoryError):
        torch.empty(2**24, device="npu")
    work.wait()
    assert whole.sum().item() == 2**23


@on_ranks(2)
def test_a_graph_replays_its_collectives(rank):
    given, received, graph = npu([0]), npu([0]), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        dist.all_reduce(total := given * 2)
        send = dist.P2POp(dist.isend, given, 1 - rank)
        dist.batch_isend_irecv([send, dist.P2POp(dist.irecv, received, 1 - rank)])[0].wait()
        result = total + received
    for step in 1, 10:
        given.fill_(step * (rank + 1))
        graph.replay()
        assert result.item() == step * (6 + 2 - rank)
    dist.destroy_process_group()
    with pytest.raises(RuntimeError, match="process group has been destroyed"):
        graph.replay()


@on_ranks(2)
def test_a_capture_refuses_a_barrier_and_a_call_without_its_wait():
    tensor = npu([1])
    with pytest.raises(RuntimeError, match="107025"), torch.npu.graph(torch.npu.NPUGraph()):
        dist.all_reduce(tensor, async_op=True)
    with pytest.raises(RuntimeError, match="capture"), torch.npu.graph(torch.npu.NPUGraph()):
        dist.barrier()
    dist.all_reduce(tensor)
    assert tensor.item() == 2
