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
    """The state of a card's generator: 16 bytes, a seed and an offset, as on a card."""
    init()
    return _generator(device).get_state()


def get_rng_state_all() -> list[torch.Tensor]:
    """The state of each card's generator."""
    return [get_rng_state(index) for index in range(_C.device_count())]


def set_rng_state(new_state: torch.Tensor, device: Device = "npu") -> None:
    """Restores a card's generator to a state from `get_rng_state`."""
    _generator(device).set_state(new_state)


def set_rng_state_all(new_states: Iterable[torch.Tensor]) -> None:
    """Restores each card's generator, from the states of `get_rng_state_all`."""
    for index, state in enumerate(new_states):
        set_rng_state(state, index)


def manual_seed(seed: int) -> None:
    """Seeds the current card. The numbers repeat from run to run, but are not a real card's."""
    _generator().manual_seed(int(seed))


def manual_seed_all(seed: int) -> None:
    """Seeds every card with the same seed."""
    manual_seed(seed)  # Checks the range, and maps a negative seed as PyTorch does.
    _C.seed_default_generators(_generator().initial_seed())


def seed() -> None:
    """Seeds the current card with a random number."""
    _generator().seed()


def seed_all() -> None:
    """Seeds every card with the same random number."""
    manual_seed_all(_generator().seed())


def initial_seed() -> int:
    """The seed of the current card's generator."""
    init()
    return _generator().initial_seed()


def _get_rng_state_offset(device: Device = "npu") -> int:
    """How far a card's generator has advanced. Every random op adds 4."""
    init()
    return _generator(device).get_offset()


def _set_rng_state_offset(offset: int, device: Device = "npu") -> None:
    """Moves a card's generator to an offset, and keeps its seed."""
    _generator(device).set_offset(offset)
