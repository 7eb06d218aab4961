"""Internal names that release 0.1 exposed by accident. They stay for programs that found them."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Iterator

from foothill._base import limit_checks


class Standing(enum.IntEnum):
    """Deprecated. Which of a thread's ops are checked against the chip's limits."""

    TRACED = limit_checks.FAKE_TENSORS_TOO
    EXEMPT = limit_checks.SUSPENDED


@contextlib.contextmanager
def standing_as(standing: Standing) -> Iterator[None]:
    """Deprecated. To lift the chip's limits for a block, use `foothill.allow`."""
    exempt = standing == Standing.EXEMPT
    with limit_checks.suspended() if exempt else limit_checks.including_fake_tensors():
        yield
