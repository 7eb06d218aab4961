"""Private memory pools."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterator
from typing import Any

from foothill import _C
from foothill._base import missing
from foothill.npu.devices import Device, _existing_index
from foothill.npu.lifecycle import init
from foothill.npu.snapshots import memory_snapshot


class NPUPluggableAllocator:
    """The type of an allocator from a shared library. Making one is not implemented: such a
    library gets its memory from CANN."""

    def __init__(self, path_to_so_file: str, alloc_fn_name: str, free_fn_name: str) -> None:
        raise NotImplementedError(missing.message("allocators from a shared library"))


def _release(holds: list[_C.Pool]) -> None:
    """As on a card, a pool's free segments go back as soon as the pool is deleted."""
    index = holds.pop().index()
    _C.release_pool(index)


class MemPool:
    """Segments that only `use_mem_pool`, or a capture that is given `id`, allocates from.

    `empty_cache` leaves them alone for as long as the pool lives.
    """

    def __init__(
        self, allocator: object = None, use_on_oom: bool = False, no_split: bool = False
    ) -> None:
        if allocator is not None or use_on_oom or no_split:
            raise NotImplementedError(
                missing.message("a MemPool with allocator, use_on_oom or no_split")
            )
        init()
        self._id = _C.new_pool_id()
        self._holds = [_C.Pool(self._id)]
        weakref.finalize(self, _release, self._holds).atexit = False

    @property
    def id(self) -> tuple[int, int]:
        """The pool's name, which `torch.npu.graph` takes too."""
        return self._id

    def use_count(self) -> int:
        """How many hold the pool: this object, each open `use_mem_pool`, and each graph in it."""
        return self._holds[0].use_count()

    def snapshot(self) -> list[dict[str, Any]]:
        """The pool's part of `memory_snapshot`."""
        return memory_snapshot(self.id)


@contextlib.contextmanager
def use_mem_pool(pool: MemPool, device: Device = None) -> Iterator[None]:
    """Takes this thread's allocations on a card from the pool, inside a `with` block."""
    route = _C.PoolRoute(pool.id, _existing_index(device))
    try:
        yield
    finally:
        route.end()
