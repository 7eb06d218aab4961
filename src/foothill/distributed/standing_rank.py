"""Lets one process stand for all ranks. See Note [A standing rank], in csrc/distributed."""

from __future__ import annotations

import functools
from datetime import timedelta
from typing import Any

import torch.distributed as dist
from torch._C._distributed_c10d import HashStore, Store
from torch.distributed import distributed_c10d

from foothill import _C
from foothill._compat import patches
from foothill.distributed import ProcessGroupHCCL, rendezvous

PATCHES = patches.Group("one rank stands for all, with --world-size")


@functools.cache
def start() -> None:
    """From now on, no group waits for another process."""
    _C.connect_hccl_with(_connect_alone)
    PATCHES.apply()


def _connect_alone(_: Store, __: int, ___: int, timeout: timedelta, ____: list[int]) -> Any:
    return rendezvous.connect(HashStore(), 0, 1, timeout, [])


@PATCHES.add(
    "torch.distributed.rendezvous._create_c10d_store", after="torch.distributed.rendezvous"
)
def _keep_the_store_in_the_process(module: Any) -> None:
    """PyTorch's store would listen on a port, or connect to one, and wait for the other ranks."""
    module._create_c10d_store = lambda *_, **__: HashStore()


@PATCHES.add("torch.distributed.distributed_c10d.ProcessGroupGloo")
def _stand_in_for_gloo() -> None:
    """Frameworks keep gloo groups beside hccl's, which would wait for the other ranks too."""
    gloo = distributed_c10d.ProcessGroupGloo

    class IsGloo(type):
        def __instancecheck__(cls, backend: Any) -> bool:
            is_ours = isinstance(backend, ProcessGroupHCCL) and backend.name() == "gloo"
            return is_ours or isinstance(backend, gloo)

    class ProcessGroupGloo(metaclass=IsGloo):
        def __new__(cls, store: Store, rank: int, size: int, *_: object, **__: object) -> Any:
            return ProcessGroupHCCL(store, rank, size, ProcessGroupHCCL.Options(), _on_host=True)

    distributed_c10d.ProcessGroupGloo = ProcessGroupGloo  # type: ignore[misc]


@PATCHES.add(
    "torch.distributed.broadcast_object_list",
    "torch.distributed.distributed_c10d.broadcast_object_list",
)
def _keep_objects_that_an_absent_rank_would_send() -> None:
    """A receiver would unpickle a buffer that nobody has filled."""
    original = distributed_c10d.broadcast_object_list

    @functools.wraps(original)
    def broadcast_object_list(
        object_list: list[Any],
        src: int | None = None,
        group: Any = None,
        device: Any = None,
        group_src: int | None = None,
    ) -> None:
        is_source = (
            (src or 0) == dist.get_rank()
            if group_src is None
            else group_src == dist.get_rank(group)
        )
        if is_source:
            original(object_list, src, group, device, group_src)

    dist.broadcast_object_list = distributed_c10d.broadcast_object_list = broadcast_object_list
