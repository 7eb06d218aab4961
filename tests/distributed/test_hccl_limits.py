"""What HCCL refuses, and that the same calls give right values once the limits are lifted."""

import re

import pytest
import torch
import torch.distributed as dist
from hccl_ranks import npu, on_ranks
from torch.distributed import ReduceOp

import foothill
from foothill._compat import collectives


def reduced(values, dtype, op=ReduceOp.SUM):
    dist.all_reduce(tensor := npu(values, dtype), op)
    return tensor.tolist()


def double_at_root(rank):
    dist.reduce(tensor := npu([1 + 2**-40], torch.float64), 0)
    return tensor.item() * (1 + rank)


def scattered_bools(rank):
    flags = npu([rank, rank], torch.bool)
    collectives.reduce_scatter_single(share := npu([0], torch.bool), flags)
    return share.item()


def one_column(rank):
    dist.all_reduce((matrix := npu([[1, 2], [3, 4]]))[:, 0])
    return matrix.tolist()


def gathered_columns(rank):
    dist.all_gather(list((matrix := npu([[0, 0], [0, 0]])).unbind(1)), npu([rank, 5]))
    return matrix.tolist()


def complex_numbers(rank):
    dist.group.WORLD.allreduce([tensor := npu([1 + 2j], torch.complex64)]).wait()
    return tensor.item()


# The vendor's words, a call, and its right result.
REFUSED = [
    (
        "HCCL allreduce: Unsupported data type at::kDouble",
        lambda _: reduced([0.1], torch.float64),
        [0.2],
    ),
    ("HCCL reduce: Unsupported data type at::kDouble", double_at_root, 2 + 2**-39),
    ("_reduce_scatter_base: Unsupported data type at::kByte/at::kBool", scattered_bools, True),
    ("at::ScalarType::UInt64", lambda r: reduced([2**63 * r], torch.uint64, ReduceOp.MAX), [2**63]),
    ("ReduceOp.BAND with HCCL", lambda r: reduced([5 + r], torch.int16, ReduceOp.BAND), [4]),
    ("ReduceOp.BOR with HCCL", lambda r: reduced([5 + r], torch.int32, ReduceOp.BOR), [7]),
    ("ReduceOp.BXOR with HCCL", lambda r: reduced([5 + r], torch.int64, ReduceOp.BXOR), [3]),
    ("Tensors must be contiguous", one_column, [[2, 2], [6, 4]]),
    ("Tensors must be non-overlapping and dense", gathered_columns, [[0, 1], [5, 5]]),
    ("Unsupported data type for HCCL process group", complex_numbers, 2 + 4j),
]


@on_ranks(2)
def test_refusals_are_in_the_vendors_words(rank):
    for words, call, _ in REFUSED:
        with pytest.raises(RuntimeError, match=re.escape(words)):
            call(rank)
    with pytest.raises(RuntimeError, match="ProcessGroupHCCL does not support recv"):
        dist.recv(npu([0]))
    assert reduced([1], torch.float32) == [2]
    with foothill.allow(op="all_reduce"):
        assert reduced([1], torch.float64) == [2]


@on_ranks(2, limits="warn")
def test_warn_mode_warns_and_gets_it_right(rank):
    for words, call, expected in REFUSED:
        with pytest.warns(UserWarning, match=re.escape(words)):
            assert call(rank) == expected


@on_ranks(3, limits="off")
def test_without_limits_a_receive_takes_any_sender(rank):
    if rank == 0:
        tensors = [npu([0]), npu([0])]
        heard = {dist.recv(tensor): tensor.item() for tensor in tensors}
        assert heard == {1: 10, 2: 20}
    else:
        dist.send(npu([10 * rank]), 0)


@on_ranks(2)
def test_a_refusal_in_a_batch_leaves_no_batch_open(rank):
    column = npu([[1, 2], [3, 4]])[:, 0]
    with pytest.raises(RuntimeError, match="Tensors must be contiguous"):
        dist.batch_isend_irecv([dist.P2POp(dist.isend, column, 1 - rank)])
    assert reduced([1], torch.float32) == [2]


@on_ranks(2, limits="off")
def test_calls_that_make_no_sense_are_errors_in_any_mode(rank):
    freed = npu([1, 2])
    freed.untyped_storage().resize_(0)
    pair, three = npu([1, 2]), npu([1, 2, 3])
    for words, call in {
        "out of bounds for storage": lambda: dist.all_reduce(freed),
        "single memory location": lambda: dist.all_reduce(npu([1]).expand(3)),
        "BAND has no meaning": lambda: dist.all_reduce(pair, ReduceOp.BAND),
        "world_size times input": lambda: collectives.all_gather_single(three, pair),
        "output size times world size": lambda: collectives.reduce_scatter_single(pair, three),
        "a list of 2 tensors": lambda: dist.all_gather([three], pair),
        "must be NPU and dense": lambda: dist.all_gather([pair, pair.cpu()], pair),
        "same NPU device": lambda: dist.all_gather([pair, pair.to(1 - rank)], pair),
        "invalid root rank 2": lambda: dist.broadcast(pair, 2),
        "invalid destination rank 5": lambda: dist.isend(pair, 5),
        "0-dim tensors": lambda: dist.all_to_all_single(npu(1), npu(1)),
        "does not divide equally": lambda: dist.all_to_all_single(three, three),
        "doesn't match total": lambda: dist.all_to_all_single(pair, three, [1, 1], [1, 1]),
        "must not be negative": lambda: dist.all_to_all_single(pair, three, [1, 1], [4, -1]),
    }.items():
        with pytest.raises((RuntimeError, ValueError), match=words):
            call()
    assert reduced([1], torch.float32) == [2]


@on_ranks(2, timeout=None)
def test_a_group_cannot_be_split(rank, size, tmp_path):
    dist.init_process_group(
        "hccl", f"file://{tmp_path}/store", rank=rank, world_size=size, device_id=rank
    )
    with pytest.raises(RuntimeError, match="does not support splitting"):
        dist.init_device_mesh("npu", (2, 1))
    dist.barrier(dist.new_group([rank], use_local_synchronization=True))


def test_hccl_needs_the_emulator(python):
    result = python(
        """
        import torch.distributed as dist
        dist.init_process_group("hccl", store=dist.HashStore(), rank=0, world_size=1)
        """,
        ["--driver", "cann"],
        check=False,
    )
    assert "hccl needs the emulator" in result.stderr
