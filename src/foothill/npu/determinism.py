"""The deterministic level, from 0 to 3. Its state is in the C++ runtime."""

from __future__ import annotations

import warnings

import torch

from foothill import _C

_LEVELS = range(4)


def checked_level(level: int) -> int:
    """Returns `level`, or raises if it is not 0, 1, 2 or 3."""
    if isinstance(level, bool) or not isinstance(level, int):
        raise TypeError(f"the deterministic level must be an int, but got {level!r}")
    if level not in _LEVELS:
        raise RuntimeError(f"the deterministic level must be 0, 1, 2 or 3, but got {level}")
    return level


def set_deterministic_level(level: int) -> None:
    """Sets the level for the whole process, and `torch.use_deterministic_algorithms` to match."""
    wanted = checked_level(level) >= 1
    # Warnings first: where they are errors, nothing has changed.
    flips = wanted != torch.are_deterministic_algorithms_enabled()
    if flips:
        warnings.warn(
            f"Deterministic level {level} conflicts with 'torch.use_deterministic_algorithms', "
            f"which has been configured to '{wanted}'.",
            stacklevel=2,
        )
    warnings.warn(
        "After set_deterministic_level, do not use 'torch.use_deterministic_algorithms': "
        "switching it off resets the level.",
        stacklevel=2,
    )
    if flips:
        torch.use_deterministic_algorithms(wanted)
    _C.set_deterministic_level(level)


def _get_deterministic_level() -> int:
    """The level in force for this thread's next op."""
    return _C.deterministic_level()
