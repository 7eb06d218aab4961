"""`wait()` orders a stream, and the thread runs on where its peers need that."""

import sys
import threading
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from hccl_ranks import NEVER, announce, await_event, npu, on_ranks, report_of, still_works

import foothill


def two_groups(size):
    groups = [dist.new_group() for _ in range(2)]
    for group in groups:  # On a card, a group's first call waits for all its ranks.
        dist.all_reduce(npu([1]), group=group)
        torch.npu.synchronize()
    return groups


@on_ranks(2, timeout=NEVER)
def test_two_groups_in_opposite_orders_on_two_streams(rank, size):
    groups, streams = two_groups(size), [torch.npu.Stream(), torch.npu.Stream()]
    results = {}
    for index in (rank, 1 - rank):
        with torch.npu.stream(streams[index]):
            tensor = torch.full((3,), rank + 10.0 * index, device="npu")
            dist.all_reduce(tensor, group=groups[index])
            results[index] = tensor * 2
            dist.all_reduce(results[index], group=groups[index])
    torch.npu.synchronize()
    assert [results[index].tolist() for index in (0, 1)] == [[4] * 3, [84] * 3]


@on_ranks(2, timeout=NEVER)
def test_on_one_stream_that_is_a_deadlock(rank, size):
    groups, tensor = two_groups(size), npu([1])

    def call_both():
        for index in (rank, 1 - rank):
            dist.all_reduce(tensor, group=groups[index])
        torch.npu.synchronize()

    report = report_of(call_both)
    assert f"rank {rank} waits for rank {1 - rank} in all_reduce" in report


@on_ranks(2, timeout=NEVER)
def test_queued_calls_go_ahead_while_the_host_waits_for_something_else(rank):
    tensor = npu([rank + 1])
    if rank == 1:
        await_event("ran on")
    dist.all_reduce(tensor)
    dist.all_reduce(doubled := tensor * 2)
    if rank == 0:
        assert not torch.npu.current_stream().query()
        announce("ran on")
        await_event("finished")
    assert doubled.item() == 12
    announce("finished")


def run_on(rank, size, then):
    """Blocks rank 0's stream behind a collective, calls `then` there, and lets the stream go."""
    side_group, tensor = two_groups(size)[0], npu([1])
    other = npu([1])
    if rank == 0:
        dist.all_reduce(tensor)
        assert not torch.npu.current_stream().query()
        then(tensor)
    with torch.npu.stream(torch.npu.Stream()):
        dist.all_reduce(other, group=side_group)
        torch.npu.current_stream().synchronize()
    if rank == 1:
        dist.all_reduce(tensor)


@on_ranks(2, timeout=NEVER)
def test_a_race_in_queued_work_is_raised_by_the_next_wait(rank, size):
    def race(tensor):
        shared = torch.empty_like(tensor)
        with torch.npu.stream(torch.npu.Stream()):
            shared.fill_(1)
        tensor.add_(shared)
        kept.append(shared)

    kept = []
    if rank == 1:
        run_on(rank, size, None)
        return
    with pytest.raises(foothill.RaceError, match=r"aten::add_ .*test_hccl_running_on"):
        run_on(rank, size, race)
        torch.npu.synchronize()


def exit_with_a_blocked_stream(rank, size):
    run_on(rank, size, dist.all_reduce)
    if rank == 1:
        threading.Event().wait(0.3)
        dist.all_reduce(tensor := npu([5]))
        assert tensor.item() == 7
    sys.exit()


def test_exit_lets_queued_calls_end(ranks):
    outcomes = ranks(exit_with_a_blocked_stream, 2)
    assert [(each.code, each.output) for each in outcomes] == [(0, "")] * 2


@on_ranks(2, timeout=0.5)
def test_a_failed_group_works_again_after_reinit(rank, size):
    if rank == 1:
        await_event("timed out")
    assert "timed out" in report_of(dist.all_reduce, npu([1]))
    announce("timed out")
    backend = dist.group.WORLD._get_backend(torch.device("npu"))
    backend._set_default_timeout(timedelta(minutes=2))
    assert dist.reinit_process_group() is dist.group.WORLD
    assert still_works(size)


@on_ranks(2, timeout=0.5)
def test_an_ephemeral_timeout_lasts_for_one_call(rank, size):
    backend = dist.group.WORLD._get_backend(torch.device("npu"))
    backend._add_ephemeral_timeout(timedelta(minutes=2))
    threading.Event().wait(rank)
    assert still_works(size)
    if rank == 0:
        assert "timed out after 0.5 s" in report_of(dist.all_reduce, npu([1]))
        announce("timed out")
    await_event("timed out")
