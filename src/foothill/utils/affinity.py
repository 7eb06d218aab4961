"""Binding the calling thread to cores of the host."""

from __future__ import annotations

import os
import threading
from typing import Any

_thread = threading.local()


def set_thread_affinity(core_range: list[int] | list[list[int]] | None = None) -> None:
    """Binds this thread to the cores `[first, last]`, or to several such ranges. None undoes it."""
    if core_range is None:
        return reset_thread_affinity()
    is_one = isinstance(core_range, list) and all(isinstance(end, int) for end in core_range)
    ranges: Any = [core_range] if is_one else core_range
    if not isinstance(ranges, list) or not all(map(_is_range, ranges)):
        raise ValueError(f"Invalid core range: {core_range}")
    vars(_thread).setdefault("cores", os.sched_getaffinity(0))
    os.sched_setaffinity(0, {core for first, last in ranges for core in range(first, last + 1)})


def reset_thread_affinity() -> None:
    """Gives this thread back the cores that it had before `set_thread_affinity`."""
    if cores := vars(_thread).pop("cores", None):
        os.sched_setaffinity(0, cores)


def _is_range(ends: object) -> bool:
    is_pair = isinstance(ends, list) and [type(end) for end in ends] == [int, int]
    return is_pair and isinstance(ends, list) and 0 <= ends[0] <= ends[1]
