"""Helpers for tests with a process for each card."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch.distributed as dist

from foothill.testing import npu
from foothill.testing.common_utils import Test, skipping

__all__ = ["TEST_SKIPS", "TestSkip", "init_pg", "skipIfUnsupportMultiNPU", "with_comms"]


class TestSkip(NamedTuple):
    """The exit code by which a rank says that its test is skipped, and why."""

    exit_code: int
    message: str


TEST_SKIPS = {
    "multi-npu": TestSkip(75, "Multi-NPU condition not satisfied"),
    **{f"multi-npu-{n}": TestSkip(75, f"Need at least {n} ASCEND devices") for n in range(1, 17)},
    "hccl": TestSkip(76, "c10d not compiled with HCCL support"),
    "known_issues": TestSkip(77, "Test skipped due to known issues"),
}


def skipIfUnsupportMultiNPU(npu_number_needed: int) -> Callable[[Test], Test]:
    """Skips a test on a machine with fewer cards."""
    reason = f"Multi-NPU {npu_number_needed} condition not satisfied"
    return skipping(lambda: reason if npu.device_count() < npu_number_needed else None)


def init_pg(
    backend: str = "hccl", world_size: int = 1, rank: int = 0, file_name: str = "file://"
) -> None:
    """Joins a process group that meets through a file. With hccl, rank i takes card i."""
    if backend not in ("hccl", "gloo"):
        raise RuntimeError(f"Backend {backend} not supported!")
    if backend == "hccl":
        if npu.device_count() < world_size:
            raise RuntimeError(f"Need at least {world_size} ASCEND devices")
        npu.set_device(rank)
    dist.init_process_group(backend, f"file://{file_name}", world_size=world_size, rank=rank)


def with_comms(func: Test) -> Test:
    """Runs a method of a multi-process test inside a group: hccl if every rank has a card."""

    @functools.wraps(func)
    def run(self: Any, *args: Any, **kwargs: Any) -> None:
        backend = "hccl" if npu.device_count() >= self.world_size else "gloo"
        init_pg(backend, self.world_size, self.rank, self.file_name)
        npu.manual_seed(0)
        func(self, *args, **kwargs)
        self.destroy_pg()

    return run
