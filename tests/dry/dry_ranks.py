"""dry_ranks.py FUNCTION RANKS: runs the function on that many forked ranks, which print JSON.

Under --world-size it runs the one rank that the launcher's variables name.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from dry_checks import GIB, resident

from foothill import _C


def small_collectives(device, group):
    """Every rank has the same values."""
    size, results = dist.get_world_size(group), {}

    def values(count, dtype=torch.float32):
        return torch.arange(1, count + 1, dtype=dtype, device=device)

    def keep(name, collective, output, *inputs, **options):
        collective(output, *inputs, group=group, **options)
        results[name] = (torch.stack(output) if isinstance(output, list) else output).tolist()

    for op in ("SUM", "PRODUCT", "MIN", "MAX", *(["AVG"] if device == "npu" else [])):
        keep(op, dist.all_reduce, values(3), op=getattr(dist.ReduceOp, op))
    keep("integers", dist.all_reduce, values(3, torch.int64))
    keep("gathered", dist.all_gather, [values(2) * 0 for _ in range(size)], values(2))
    keep("exchanged", dist.all_to_all_single, values(2 * size) * 0, values(2 * size))
    keep("broadcast", dist.broadcast, values(3), src=dist.get_global_rank(group, 0))
    if device == "npu":
        keep("joined", dist.all_gather_into_tensor, values(2 * size) * 0, values(2))
        keep("scattered", dist.reduce_scatter_tensor, values(2) * 0, values(2 * size))
        sent = list(range(1, size + 1))
        received = [sent[dist.get_rank(group)]] * size
        keep(
            "uneven",
            dist.all_to_all_single,
            values(sum(received)) * 0,
            values(sum(sent)),
            received,
            sent,
        )
    objects, settings = [None] * size, [{"rate": 1}]
    dist.all_gather_object(objects, {"loss": 2}, group=group)
    dist.broadcast_object_list(settings, group=group, group_src=0)
    dist.barrier(group)
    return results | {"objects": objects, "settings": settings}


def alike():
    pairs, _ = dist.new_subgroups(2)
    on_host = dist.new_group(backend="gloo")
    dist.monitored_barrier(on_host)
    groups = {"world": ("npu", dist.group.WORLD), "pair": ("npu", pairs), "gloo": ("cpu", on_host)}
    return {name: small_collectives(*each) for name, each in groups.items()}


def alone():
    results = alike()
    shard = torch.ones(GIB // 4, device="npu")
    whole, before = shard.new_empty(4 * len(shard)), resident()
    _C.take_counts()
    dist.all_gather_into_tensor(whole, shard)
    dist.reduce_scatter_tensor(shard, whole)
    dist.all_reduce(whole)
    names = ("all_gather_into_tensor", "all_reduce", "reduce_scatter_tensor")
    assert _C.take_counts()[1] == [(name, 4, 1, 4 * GIB) for name in names]
    dist.send(shard, 0)
    assert resident() - before < 0.05 * GIB
    with pytest.raises(dist.DistBackendError, match=r"waits for rank 2, which is absent.*torchrun"):
        dist.recv(shard, 2)
    return results


def pipeline():
    rank = dist.get_rank()
    hidden, count = torch.ones(GIB // 4, device="npu"), torch.tensor([5 - 5 * rank], device="npu")
    loss, before = hidden.sum() if rank == 0 else torch.zeros((), device="npu"), resident()
    for tensor in (hidden, count, loss):
        dist.send(tensor, 1) if rank == 0 else dist.recv(tensor, 0)
    torch.npu.synchronize()
    assert resident() - before < 0.05 * GIB
    assert count.item() == 5 and not _C.is_stand_in(count) and _C.is_stand_in(loss)

    # Large on one rank only: both must leave it out, or one would wait for ever.
    piece = torch.ones(3 << 16, device="npu")
    dist.gather(piece, [piece.clone(), piece.clone()] if rank == 0 else None)
    one_sided = torch.ones(1 << 19 if rank else 2, device="npu")
    splits = [[1, 1], [1, len(one_sided) - 1]][rank]
    dist.all_to_all_single(torch.empty_like(one_sided), one_sided, splits, splits)
    torch.npu.synchronize()

    with pytest.raises(dist.DistBackendError, match="all_reduce"):
        dist.all_reduce(hidden[rank:])
        torch.npu.synchronize()
    return "done"


def run(function, **arguments):
    dist.init_process_group("hccl", **arguments)
    torch.npu.set_device(dist.get_rank() % torch.npu.device_count())
    result = function()
    os.write(1, json.dumps([dist.get_rank(), result]).encode() + b"\n")
    dist.destroy_process_group()


def main(function, size):
    if "RANK" in os.environ:
        return run(function)
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "store").as_uri()
        torch.multiprocessing.start_processes(
            lambda rank: run(function, init_method=store, rank=rank, world_size=size),
            nprocs=size,
            start_method="fork",
        )


if __name__ == "__main__":
    main(globals()[sys.argv[1]], int(sys.argv[2]))
