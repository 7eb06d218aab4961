"""How this thread's ops stand towards the chip's limits. See csrc/ops/limits/standing.h."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Iterator

from foothill import _C


class Standing(enum.IntEnum):
    TRACED = 1
    EXEMPT = 3


@contextlib.contextmanager
def standing_as(standing: Standing) -> Iterator[None]:
    previous = _C.set_standing(standing)
    try:
        yield
    finally:
        _C.set_standing(previous)
