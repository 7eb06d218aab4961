"""The program instance that this thread is running."""

from __future__ import annotations

import threading

from foothill import _C


class _Program(threading.local):
    kernel: str
    index: tuple[int, ...]
    grid: tuple[int, ...]
    debug: bool = False
    memory: _C.KernelMemory
    tensors: list[tuple[str, int, int]]
    """For each tensor argument: its name, and its storage's address and size."""


current = _Program()
