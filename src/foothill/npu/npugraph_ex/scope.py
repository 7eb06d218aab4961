"""Settings for the length of a `with` block: in eager code, in a capture or in torch.compile."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextlib import AbstractContextManager

import torch

from foothill import _C
from foothill.npu import determinism, streams, tuning

__all__ = ["deterministic", "limit_core_num"]


def deterministic(level: int) -> AbstractContextManager[None]:
    """Overrides the deterministic level for this thread's ops, and for their backward."""
    return _deterministic(determinism.checked_level(level))


@contextlib.contextmanager
def _deterministic(level: int) -> Iterator[None]:
    depth = _C.enter_deterministic_scope(level)
    try:
        yield
    finally:
        _C.leave_deterministic_scopes(depth)


def limit_core_num(
    op_aicore_num: int, op_vectorcore_num: int, stream: torch.Stream | None = None
) -> AbstractContextManager[None]:
    """Sets the core limits of a stream, by default the current one. See `set_stream_limit`."""
    return _limit_core_num(op_aicore_num, op_vectorcore_num, stream)


@contextlib.contextmanager
def _limit_core_num(cube: int, vector: int, stream: torch.Stream | None) -> Iterator[None]:
    stream = streams.current_stream() if stream is None else stream
    before = tuning.get_stream_limit(stream)
    tuning.set_stream_limit(stream, cube, vector)
    try:
        yield
    finally:
        tuning.set_stream_limit(stream, before["cube_core_num"], before["vector_core_num"])
