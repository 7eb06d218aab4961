"""Each card's default generator. Seeding does not initialise the device; reading does."""

from __future__ import annotations

from collections.abc import Iterable

import torch

from foothill import _C
from foothill.npu.devices import Device, _get_device_index
from foothill.npu.lifecycle import init


def _generator(device: Device = -1) -> torch.Generator:
    """The default, -1, is the current card, and does not ask whether the machine has one."""
    return _C.default_generator(_get_device_index(device, optional=True))


def get_rng_state(device: Device = "npu") -> torch.Tensor:
    init()
    return _generator(device).get_state()


def get_rng_state_all() -> list[torch.Tensor]:
    return [get_rng_state(index) for index in range(_C.device_count())]


def set_rng_state(new_state: torch.Tensor, device: Device = "npu") -> None:
    _generator(device).set_state(new_state)


def set_rng_state_all(new_states: Iterable[torch.Tensor]) -> None:
    for index, state in enumerate(new_states):
        set_rng_state(state, index)


def manual_seed(seed: int) -> None:
    _generator().manual_seed(int(seed))


def manual_seed_all(seed: int) -> None:
    manual_seed(seed)  # Checks the range, and maps a negative seed as PyTorch does.
    _C.seed_default_generators(_generator().initial_seed())


def seed() -> None:
    _generator().seed()


def seed_all() -> None:
    manual_seed_all(_generator().seed())


def initial_seed() -> int:
    init()
    return _generator().initial_seed()


def _get_rng_state_offset(device: Device = "npu") -> int:
    init()
    return _generator(device).get_offset()


def _set_rng_state_offset(offset: int, device: Device = "npu") -> None:
    _generator(device).set_offset(offset)
