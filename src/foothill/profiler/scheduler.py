"""Which steps a profile records."""

from __future__ import annotations

import enum

import torch

from foothill.profiler.warn_only import or_default

__all__ = ["ProfilerAction", "Schedule"]


class ProfilerAction(enum.Enum):
    """What a profile does during one step."""

    NONE = 0
    WARMUP = 1
    RECORD = 2
    RECORD_AND_SAVE = 3


def _count(name: str, value: int, least: int = 0) -> int:
    return or_default(name, value, isinstance(value, int) and value >= least, least)


class Schedule:
    """`torch.profiler.schedule`, with the vendor's order of arguments."""

    def __init__(
        self,
        wait: int,
        active: int,
        warmup: int = 0,
        repeat: int = 0,
        skip_first: int = 0,
        skip_first_wait: int = 0,
    ) -> None:
        self._schedule = torch.profiler.schedule(
            wait=_count("wait", wait),
            active=_count("active", active, least=1),
            warmup=_count("warmup", warmup),
            repeat=_count("repeat", repeat),
            skip_first=_count("skip_first", skip_first),
            skip_first_wait=_count("skip_first_wait", skip_first_wait),
        )

    def __call__(self, step: int) -> ProfilerAction:
        """The action for a step, counted from 0."""
        if step < 0:
            raise ValueError(f"Invalid parameter step, which must be not less than 0: {step}")
        return ProfilerAction[self._schedule(step).name]
