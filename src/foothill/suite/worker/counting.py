"""Counts the ops that a case runs on the device."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class OpCounter:
    """Reads the emulator's own count. On another device it has to watch the dispatcher."""

    def __init__(self, device: str) -> None:
        self._device = device
        self._tasks: Callable[[], int] | None = getattr(
            getattr(torch, device, None), "_task_count", None
        )
        self.ops: int | None = None

    @property
    def is_intrusive(self) -> bool:
        """Whether a case could behave otherwise for being counted."""
        return self._tasks is None

    @contextlib.contextmanager
    def counting(self, may_intrude: bool) -> Iterator[None]:
        """Counts the block's ops into `ops`. That is None if counting must intrude and may not."""
        self.ops = None
        if self._tasks is not None:
            before = self._tasks()
            yield
            self.ops = self._tasks() - before
        elif may_intrude:
            with _CountingMode(self._device) as mode:
                yield
            self.ops = mode.ops
        else:
            yield


class _CountingMode(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, device: str) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._device = device
        self.ops = 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Skipping it means importing it, in every fresh process.

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # Or torch.compile would fall back to eager.

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        self.ops += any(
            isinstance(leaf, torch.Tensor) and leaf.device.type == self._device
            for leaf in tree_leaves((result, args))
        )
        return result
