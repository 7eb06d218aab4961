"""Changes, for one thread, which ops are checked against the chip's limits.

The state is in the C++ core: see Note [Checked once].
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextlib import AbstractContextManager

from foothill import _C

# Values of the core's `CheckDepth`: kTraced and kExempt.
FAKE_TENSORS_TOO = 1
SUSPENDED = 3


def suspended() -> AbstractContextManager[int]:
    """Checks no op in the block. For ops that Foothill or PyTorch runs, and a card would not."""
    return _scope(SUSPENDED)


def including_fake_tensors() -> AbstractContextManager[int]:
    """Also checks ops on fake tensors, which are otherwise skipped: a compiler repeats them."""
    return _scope(FAKE_TENSORS_TOO)


@contextlib.contextmanager
def _scope(state: int) -> Iterator[int]:
    """Sets the state for a block, and gives the one that it replaces."""
    previous = _C.set_check_depth(state)
    try:
        yield previous
    finally:
        _C.set_check_depth(previous)
