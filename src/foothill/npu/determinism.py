"""The deterministic level, from 0 to 3. Its state is in the C++ runtime."""

from __future__ import annotations

import warnings
from typing import Any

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


class _SwitchDeterminism(torch.autograd.Function):
    """The identity. It sets the switch one way in forward, and the other way in backward."""

    @staticmethod
    def forward(ctx: Any, tensor: torch.Tensor, enabled: bool) -> torch.Tensor:
        ctx.enabled = enabled
        torch.use_deterministic_algorithms(enabled)
        return tensor

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        torch.use_deterministic_algorithms(not ctx.enabled)
        return gradient, None


def enable_deterministic_with_backward(tensor: torch.Tensor) -> torch.Tensor:
    """Begins a stretch of deterministic ops at this tensor, for forward and for its backward."""
    return _SwitchDeterminism.apply(tensor, True)  # type: ignore[no-any-return,no-untyped-call]


def disable_deterministic_with_backward(tensor: torch.Tensor) -> torch.Tensor:
    """Ends that stretch at this tensor."""
    return _SwitchDeterminism.apply(tensor, False)  # type: ignore[no-any-return,no-untyped-call]
