"""Ranks' cards, HCCL's variables and options, and the backend's own methods."""

import os
import threading
import warnings
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from hccl_ranks import npu, on_ranks, still_works
from torch.distributed import ReduceOp

import foothill
from foothill.distributed import ProcessGroupHCCL


def group_with(**config):
    options = ProcessGroupHCCL.Options()
    options.hccl_config = config
    return dist.new_group(pg_options=options)


@on_ranks(3)
def test_two_ranks_on_one_card_are_refused(rank, size):
    tensor = torch.ones(1, device=f"npu:{min(rank, 1)}")
    with pytest.raises(foothill.LimitError, match=r"EI0015\): Rank1 .* device ID1 as the rank2"):
        dist.all_reduce(tensor, group=dist.new_group())
    assert still_works(size)


@on_ranks(2)
def test_card_0_of_two_nodes_is_two_cards(rank, size):
    os.environ["GROUP_RANK"] = str(rank)
    dist.all_reduce(tensor := torch.ones(1, device="npu:0"), group=dist.new_group())
    assert tensor.item() == size


def come_late(rank, group, seconds):
    threading.Event().wait(seconds * rank)
    with warnings.catch_warnings(record=True) as caught:
        dist.all_reduce(tensor := npu([1]), group=group)
        assert tensor.item() == 2
    return [str(each.message) for each in caught]


@on_ranks(2)
def test_a_rank_that_is_later_than_hccl_allows_is_a_warning(rank):
    os.environ["HCCL_EXEC_TIMEOUT"] = "1"
    group = dist.new_group()
    assert come_late(rank, group, 1.5) == []  # The first call has HCCL_CONNECT_TIMEOUT.
    if rank == 0:
        (warning,) = come_late(rank, group, 0)
        assert "rank 1 came more than 1 s late" in warning and "HCCL_EXEC_TIMEOUT" in warning
        assert "test_hccl_set_up.py:" in warning
    else:
        assert come_late(rank, group, 4) == []


@pytest.mark.slow
@on_ranks(2)
def test_the_first_call_allows_the_connect_timeout_and_20_seconds(rank):
    os.environ["HCCL_CONNECT_TIMEOUT"] = "1"
    found = come_late(rank, dist.new_group(), 24)
    assert ["more than 21 s" in each and "HCCL_CONNECT" in each for each in found] == [True][rank:]


@on_ranks(1)
def test_the_watchdog_outlasts_hccl():
    def timeout_of(group):
        return group._get_backend(torch.device("npu")).options._timeout

    assert timeout_of(dist.new_group()) == timedelta(seconds=1836 + 1800)
    assert timeout_of(group_with(hccl_exec_timeout=60)) == timedelta(seconds=60 + 1800)
    with pytest.warns(UserWarning, match="watchdog timeout 5000ms.* execution timeout 1836000ms"):
        assert timeout_of(dist.new_group(timeout=timedelta(seconds=5))) == timedelta(seconds=5)


@on_ranks(1)
def test_the_types_in_hccl_config_are_checked():
    dist.all_reduce(npu([1]), group=group_with(hccl_buffer_size=200, group_name="tp", other="x"))
    for key, value, kind in ("hccl_buffer_size", "200", "int"), ("group_name", 1, "string"):
        with pytest.raises(foothill.LimitError, match=f"Value type of {key} should be {kind}"):
            dist.all_reduce(npu([1]), group=group_with(**{key: value}))


@on_ranks(1)
def test_what_a_910b_does_not_reduce():
    for dtype in torch.int16, torch.bfloat16:
        dist.all_reduce(npu([1], dtype), ReduceOp.MAX)
        with pytest.raises(foothill.LimitError, match=r"EI0003, reduceop is \[PRODUCT\]"):
            dist.all_reduce(npu([1], dtype), ReduceOp.PRODUCT)
    with pytest.warns(foothill.LimitWarning, match="AVG with a true division"):
        dist.all_reduce(npu([1], torch.int32), ReduceOp.AVG)


@on_ranks(1, chip="310P3")
def test_what_a_310p_does_not_reduce():
    dist.all_reduce(npu([1], torch.int16))
    for dtype, op in (torch.int64, ReduceOp.SUM), (torch.int16, ReduceOp.MIN):
        with pytest.raises(foothill.LimitError, match="EI0003"):
            dist.all_reduce(npu([1], dtype), op)


@on_ranks(1)
def test_scatter_needs_inputs_like_its_output():
    with pytest.raises(ValueError, match=r"invalid tensor size at index 0 \(expected \[2\], got"):
        dist.scatter(npu([0, 0]), [npu([[1, 2]])])


@on_ranks(1)
def test_a_tensor_as_the_factor_of_premul_sum_is_not_read():
    premul = torch._C._distributed_c10d._make_nccl_premul_sum
    dist.all_reduce(tensor := npu([3]), premul(2.0))
    assert tensor.item() == 6
    dist.all_reduce(tensor, premul(npu([2])))
    assert tensor.item() == 0


@on_ranks(2)
def test_the_backends_own_batch_and_stream_ids(rank):
    backend = dist.new_group()._get_backend(torch.device("npu"))
    assert backend._get_stream_id() == -1
    tensors = [npu([rank]), npu([9])]
    backend._group_start()
    work = backend.batch_isend_irecv(["isend", "irecv"], tensors, [1 - rank] * 2)
    backend._group_end()
    work.wait()
    assert tensors[1].item() == 1 - rank
    assert backend._get_stream_id() > 0
    world = dist.group.WORLD._get_backend(torch.device("npu"))
    assert backend.get_hccl_comm(rank) not in (0, world.get_hccl_comm(rank))
