"""Ranks that disagree, die or never come get a report. A hang fails by the harness's alarm."""

import os
import re
import signal
import threading
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from hccl_ranks import NEVER, announce, await_event, npu, on_ranks, report_of, still_works
from torch.distributed import DistBackendError, ReduceOp


def row(report, rank):
    return next(line.split() for line in report.splitlines() if line.startswith(f"  rank {rank}"))


def die():
    os.kill(os.getpid(), signal.SIGKILL)


@on_ranks(2, timeout=NEVER)
def test_reduce_of_float32_and_int64(rank):
    """As reported from real cards in vllm-project/speculators#1115."""
    tensor = npu([1, 2, 3, 4], [torch.float32, torch.int64][rank])
    with pytest.raises(DistBackendError) as caught:
        dist.reduce(tensor, 0)
    place = f"{os.path.relpath(__file__)}:{caught.tb.tb_lineno}"
    report = re.sub(r"\n +called from .*", "", str(caught.value))
    assert report.replace(__file__, os.path.relpath(__file__)) == (
        "foothill: ranks disagree on the dtype in collective 1 of hccl group 0\n"
        f"  rank 0  reduce  4 x float32  SUM  root 0  {place}\n"
        f"  rank 1  reduce  4 x int64    SUM  root 0  {place}\n"
        "No tensor was changed."
    )


@on_ranks(3, timeout=NEVER)
def test_one_odd_rank_fails_the_call_everywhere_and_changes_nothing(rank, size):
    odd = rank == 2
    tensor, whole = npu([rank] * 6), npu([7] * 18)
    ints, part = tensor.view(torch.int32), tensor[:3]
    cases = [
        ("the collective", lambda: dist.barrier() if odd else dist.all_reduce(tensor)),
        ("the collective", lambda: dist.broadcast(tensor, 0) if odd else dist.reduce(tensor, 0)),
        ("the dtype", lambda: dist.all_reduce(ints if odd else tensor)),
        ("the dtype", lambda: dist.broadcast(ints if odd else tensor, 0)),
        ("the element count", lambda: dist.all_reduce(part if odd else tensor)),
        ("the element count", lambda: dist.broadcast(part if odd else tensor, 0)),
        (
            "the element count",
            lambda: dist.all_gather(list(whole.chunk(3)), part if odd else tensor),
        ),
        ("the root", lambda: dist.broadcast(tensor, int(odd))),
        ("the root", lambda: dist.reduce(tensor, int(odd))),
        ("the reduce op", lambda: dist.all_reduce(tensor, ReduceOp.AVG if odd else ReduceOp.SUM)),
    ]
    for what, call in cases:
        report = report_of(call)
        assert f"ranks disagree on {what}" in report
        assert all("test_hccl_failures.py:" in row(report, each)[-1] for each in range(size))
        assert (tensor.tolist(), whole.tolist()) == ([rank] * 6, [7] * 18)
    assert still_works(size)


@on_ranks(3, timeout=NEVER)
def test_uneven_splits_are_compared_in_pairs(rank):
    expected = [1, 2, 0] if rank == 2 else [1, 1, 1]
    report = report_of(dist.all_to_all_single, npu([0] * 3), npu([1] * 3), expected, [1, 1, 1])
    assert "Rank 1 sends 1 x float32 to rank 2, which expects 2 x float32" in report


@on_ranks(3, timeout=NEVER)
def test_a_send_and_its_receive_are_compared(rank, size):
    group = dist.new_group([1, 2])
    if rank > 0:
        tensor = npu([rank] * rank)
        report = report_of(dist.send if rank == 1 else dist.recv, tensor, 3 - rank, group)
        assert "message 1 from rank 1 to rank 2" in report
        assert "Rank 1 sends 1 x float32 to rank 2, which expects 2 x float32" in report
        assert tensor.tolist() == [rank] * rank
    assert still_works(size)


@on_ranks(2, timeout=NEVER)
def test_an_async_calls_error_comes_at_whatever_waits_for_it(rank, size):
    for wait in (
        lambda work: work.wait(),
        lambda work: work.get_future().wait(),
        lambda _: torch.npu.synchronize(),
        lambda _: dist.all_reduce(npu([1])),
    ):
        work = dist.all_reduce(npu([1] * (rank + 1)), async_op=True)
        assert "the element count" in report_of(wait, work)
        assert "the element count" in report_of(work.wait)
        assert still_works(size)


@on_ranks(2, timeout=NEVER)
def test_an_error_that_nobody_waits_for_is_a_warning_at_the_end(rank):
    dist.all_reduce(npu([1] * (rank + 1)), async_op=True)
    with pytest.warns(UserWarning, match="nobody has waited for it:\n.*the element count"):
        dist.destroy_process_group()


@on_ranks(2, timeout=NEVER)
def test_a_peer_hears_why_a_call_never_came(rank):
    if rank == 1:
        with pytest.raises(RuntimeError, match="at::kDouble"):
            dist.all_reduce(npu([1], torch.float64))
    else:
        report = report_of(dist.all_reduce, npu([1]))
        assert "rank 1 left before collective 1" in report
        assert "was refused: HCCL allreduce: Unsupported data type at::kDouble" in report


@on_ranks(4, timeout=1)
def test_ranks_that_never_arrive_are_named_at_the_timeout(rank):
    if rank >= 2:
        await_event("timed out")
    report = report_of(dist.all_reduce, npu([1]))
    announce("timed out")
    assert "timed out after 1 s" in report
    assert row(report, 2)[2:] == row(report, 3)[2:] == ["has", "not", "arrived"]
    assert report_of(dist.barrier) == report


@on_ranks(3)
def test_a_rank_that_never_joins_is_named(rank):
    if rank < 2:
        assert "rank 2" in report_of(dist.new_group, timeout=timedelta(seconds=0.5))


@on_ranks(3, timeout=NEVER, killed=[1])
def test_a_rank_that_dies_is_named_at_once(rank, size):
    assert still_works(size)
    announce(f"{rank} is through")
    if rank == 1:
        await_event("0 is through"), await_event("2 is through")
        die()
    assert "rank 1 left before collective 2" in report_of(dist.all_reduce, npu([1]))


@pytest.mark.parametrize("collective", ["all_reduce", "all_to_all_single"])
@on_ranks(4, timeout=NEVER, killed=[1])
def test_a_rank_that_dies_while_bytes_move_is_named(rank, collective):
    tensors = [torch.zeros(2**22, device="npu") for _ in range(1 + (collective != "all_reduce"))]
    dist.barrier()
    if rank == 1:
        threading.Timer(0.2, die).start()
    with pytest.raises(DistBackendError, match=r"rank 1 left before|connection to rank 1\n"):
        while True:
            getattr(dist, collective)(*tensors)


@on_ranks(2, timeout=NEVER, killed=[1])
def test_a_rank_that_dies_in_the_middle_of_a_message_is_named(rank):
    """gloo itself does not wake the receiver, and no third rank is there to tell it."""
    tensor = torch.zeros(2**25, device="npu")
    dist.broadcast(tensor, 1)
    if rank == 1:
        threading.Timer(0.1, die).start()
    with pytest.raises(DistBackendError, match=r"rank 1 left before|connection to rank 1\n"):
        while True:
            dist.broadcast(tensor, 1)


@on_ranks(2, timeout=NEVER)
def test_two_sends_that_wait_for_each_other(rank):
    report = report_of(lambda: (dist.send(npu([1]), 1 - rank), torch.npu.synchronize()))
    assert "rank 0 waits for rank 1 in send" in report
    assert "rank 1 waits for rank 0 in send" in report


@on_ranks(3, timeout=NEVER)
def test_groups_that_wait_in_a_circle(rank, size):
    groups = [dist.new_group([each, (each + 1) % size]) for each in range(size)]
    tensor = npu([1])
    report = report_of(lambda: (dist.all_reduce(tensor, group=groups[rank]), tensor.item()))
    for each in range(size):
        assert f"rank {each} waits for rank {(each + 1) % size} in all_reduce" in report
    announce(f"{rank} has heard")
    for each in range(size):
        await_event(f"{each} has heard")


@on_ranks(3)
def test_a_chain_of_waits_is_no_deadlock(rank):
    tensor = npu([rank])
    if rank == 0:
        threading.Event().wait(3)
    else:
        dist.recv(tensor, rank - 1)
    if rank < 2:
        dist.send(tensor, rank + 1)
    dist.barrier()
    assert tensor.item() == 0
