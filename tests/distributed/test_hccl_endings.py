"""Ctrl-C, running out of memory, and exit, while calls are pending."""

import os
import resource
import signal
import sys
import threading
from datetime import timedelta

import psutil
import pytest
import torch
import torch.distributed as dist
from hccl_ranks import NEVER, announce, await_event, npu, on_ranks, report_of, still_works

from foothill._compat import collectives

MIB = 2**20


def interrupt(wait):
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
        wait()


def ones(mebibytes):
    return torch.ones(mebibytes * MIB, dtype=torch.int8, device="npu")


@on_ranks(2, timeout=NEVER, memory="64MiB")
def test_a_rank_whose_card_is_full_can_make_room_and_call_again(rank):
    own = ones(12)
    if rank == 0:
        ballast = ones(40)
        with pytest.raises(torch.OutOfMemoryError, match="NPU out of memory"):
            collectives.functional_collective("all_gather")(own, 0, dist.group.WORLD)
        del ballast
    whole = collectives.functional_collective("all_gather")(own, 0, dist.group.WORLD).cpu()
    assert whole.count_nonzero() == 24 * MIB


@on_ranks(2, timeout=NEVER, memory="64MiB")
def test_a_full_card_waits_for_the_memory_of_a_pending_call(rank):
    if rank == 0:
        dist.isend(ones(40), 1)
        announce("sent")
        ones(40).zero_()
    else:
        await_event("sent")
        threading.Event().wait(0.3)
        dist.recv(received := ones(40).zero_(), 0)
        assert received.cpu().count_nonzero() == 40 * MIB


@on_ranks(3, timeout=NEVER)
def test_a_host_that_runs_out_of_memory_in_a_call_fails_it_everywhere(rank, size):
    assert still_works(size)
    # Bytes are reduced as int32, in a buffer of the host's.
    tensor = torch.empty(40 * MIB, dtype=torch.uint8, device="npu")
    if rank == 1:
        most = psutil.Process().memory_info().vms + 100 * MIB
        resource.setrlimit(resource.RLIMIT_AS, (most, most))
    report = report_of(dist.all_reduce, tensor)
    assert "broke off on rank 1\n" in report
    assert "can't allocate memory" in report


@on_ranks(2, timeout=NEVER)
def test_a_wait_can_be_cut_short_and_taken_up_again(rank):
    if rank == 1:
        await_event("interrupted")
    work = dist.all_reduce(tensor := npu([1]), async_op=True)
    if rank == 0:
        assert "without rank 1" in report_of(work.wait, timedelta(milliseconds=10))
        interrupt(work.wait)
        announce("interrupted")
    work.wait()
    assert tensor.item() == 2


@on_ranks(2, timeout=NEVER)
def test_ctrl_c_ends_every_kind_of_wait(rank):
    if rank == 1:
        await_event("interrupted")
    work = dist.all_reduce(tensor := npu([1]), async_op=True)
    if rank == 0:
        for wait in work.get_future().wait, torch.npu.synchronize, torch.npu.empty_cache:
            interrupt(wait)
        announce("interrupted")
    work.wait()
    assert tensor.item() == 2


@on_ranks(2, timeout=NEVER)
def test_after_ctrl_c_destroying_the_group_does_not_wait(rank):
    store = dist.distributed_c10d._get_default_store()
    if rank == 1:
        await_event("destroyed")
        return
    interrupt(dist.barrier(async_op=True).wait)
    with pytest.warns(UserWarning, match="was destroyed before this call ended"):
        dist.destroy_process_group()
    store.set("destroyed", "")


def leave_with_work_pending(rank, leave):
    tensor = npu([7 - 7 * rank] * 100_000)
    if rank == 0:
        dist.isend(tensor, 1)
        announce("leaving")
        if leave == "exit":
            sys.exit()
    else:
        await_event("leaving")
        threading.Event().wait(0.3)
        dist.recv(tensor, 0)
        assert tensor.min().item() == 7


@pytest.mark.parametrize("leave", ["destroy", "exit"])
def test_leaving_lets_pending_calls_end(ranks, leave):
    outcomes = ranks(leave_with_work_pending, 2, {"leave": leave})
    assert [(each.code, each.output) for each in outcomes] == [(0, "")] * 2


def exit_with_calls_that_never_meet(rank):
    dist.irecv(npu([0]), 1 - rank)
    sys.exit(3)


def test_exit_does_not_wait_for_ever(ranks):
    for outcome in ranks(exit_with_calls_that_never_meet, 2, timeout=NEVER):
        assert outcome.code == 3
        assert "nobody has waited for it" in outcome.output


@on_ranks(2)
def test_a_forked_child_leaves_the_group_alone(size):
    if (child := os.fork()) == 0:
        sys.exit()
    assert os.waitpid(child, 0)[1] == 0
    assert still_works(size)


def exit_while_a_thread_waits(rank):
    work = dist.irecv(npu([0]), 1 - rank)
    threading.Thread(target=report_of, args=[work.wait], daemon=True).start()
    threading.Event().wait(0.3)
    sys.exit(3)


def test_exit_with_a_daemon_thread_in_a_wait(ranks):
    outcomes = ranks(exit_while_a_thread_waits, 2, timeout=NEVER)
    assert [each.code for each in outcomes] == [3, 3], outcomes


def exit_with_everything_alive(rank):
    global kept
    groups = [dist.new_group() for _ in range(3)]
    kept = [dist.all_reduce(npu([rank]), group=group, async_op=True) for group in groups]
    kept += [*groups, kept[0].get_future()]
    sys.exit()


def test_exit_with_live_groups_and_works_is_silent(ranks):
    outcomes = ranks(exit_with_everything_alive, 3)
    assert [(each.code, each.output) for each in outcomes] == [(0, "")] * 3
