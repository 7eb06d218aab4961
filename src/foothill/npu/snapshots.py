"""The allocator's segments and its history, in the form that PyTorch's memory viewer opens."""

from __future__ import annotations

import functools
import operator
import os
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from foothill import _C
from foothill._base import missing
from foothill.npu.devices import Device
from foothill.npu.lifecycle import init, is_initialized

Frames = list[dict[str, Any]]

_CHOICES = {
    "enabled": (None, "state", "all"),
    "context": (None, "state", "alloc", "all"),
    "stacks": ("python", "all"),
}

_entries_have_frames = False


def _record_memory_history(
    enabled: str | None = "all",
    context: str | None = "all",
    stacks: str = "all",
    max_entries: int = sys.maxsize,
    device: Device = None,
) -> None:
    """Records what the allocator does on every card, for `_snapshot`. `None` stops and forgets.

    With `enabled="state"` only live blocks are followed, and with "all" the latest `max_entries`
    actions are kept too. `context` says which get a stack: none, the blocks ("state"), or the
    actions too. A stack holds Python's frames only, and a free has that of its allocation.
    """
    global _entries_have_frames
    for name, value in {"enabled": enabled, "context": context, "stacks": stacks}.items():
        if not isinstance(value, str | None):
            raise TypeError(f"{name} must be one of {_CHOICES[name]}, but got {value!r}")
        if value not in _CHOICES[name]:
            raise RuntimeError(f"expected {name} to be one of {_CHOICES[name]}, but got {value!r}")
    if operator.index(max_entries) < 0:
        raise ValueError(f"max_entries must not be negative, but got {max_entries}")
    init()
    _entries_have_frames = context in ("alloc", "all")
    if enabled is None:
        _C.stop_memory_history()
    else:
        kept = max(1, min(max_entries, sys.maxsize)) if enabled == "all" else 0
        _C.start_memory_history(kept, context is not None)


def memory_snapshot(mempool_id: tuple[int, int] | None = None) -> list[dict[str, Any]]:
    """The segments of every card, or of one pool, each with its blocks.

    A block has `frames` if it was allocated while `_record_memory_history` was on.
    """
    return [
        segment
        for segment in _segments(_frame_reader())
        if mempool_id in (None, (0, 0), segment["segment_pool_id"])
    ]


def _snapshot(device: Device = None, augment_with_fx_traces: bool = False) -> dict[str, Any]:
    """`memory_snapshot` as "segments", and each card's recorded actions as "device_traces"."""
    if augment_with_fx_traces:
        raise NotImplementedError(missing.message("a snapshot with augment_with_fx_traces"))
    frames_of = _frame_reader()
    traces: list[list[dict[str, Any]]] = [
        [] for _ in range(_C._npu_getDeviceCount() if is_initialized() else 0)
    ]
    for action, card, stream, address, size, time, stack, free in _C.memory_history():
        place = {"device_free": free} if action == "oom" else {"addr": address}
        entry = {"action": action, **place, "size": size, "stream": stream, "time_us": time // 1000}
        traces[card].append(entry | {"frames": frames_of(stack if _entries_have_frames else 0)})
    return {"segments": _segments(frames_of), "device_traces": traces}


def _dump_snapshot(
    filename: str | os.PathLike[str] = "dump_snapshot.pickle", augment_with_fx_traces: bool = False
) -> None:
    """Pickles `_snapshot()` to a file, for PyTorch's memory viewer."""
    Path(filename).write_bytes(pickle.dumps(_snapshot(None, augment_with_fx_traces), protocol=4))


def _frame_reader() -> Callable[[int], Frames]:
    """Looks up a stack by its number. Equal stacks share one list, which keeps a pickle small."""

    @functools.cache
    def frames_of(stack: int) -> Frames:
        keys = ("filename", "line", "name")
        return [dict(zip(keys, frame, strict=True)) for frame in _C.describe_stack(stack)]

    return frames_of


def _segments(frames_of: Callable[[int], Frames]) -> list[dict[str, Any]]:
    segments, stacks = _C.memory_snapshot(), _C.stacks_of_blocks()
    for segment in segments:
        for block in segment["blocks"]:
            block["frames"] = frames_of(stacks.get(block["address"], 0))
    return segments
