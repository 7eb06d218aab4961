"""State outside a function's arguments that its replay has to see again."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from types import ModuleType
from typing import NamedTuple

import torch
from torch import Tensor
from torch._C._functorch import maybe_current_level
from torch.overrides import _get_current_function_mode_stack
from torch.utils._device import DeviceContext
from torch.utils.checkpoint import CheckpointError


class Accelerator(NamedTuple):
    """A device, in the parts that every checkpoint needs. PyTorch is slow to give them."""

    type: str
    module: ModuleType
    number: int


@cache
def _accelerator(device: torch.device) -> Accelerator:
    return Accelerator(device.type, torch.get_device_module(device.type), device.index or 0)


def accelerators_in_use(tensors: Iterable[Tensor]) -> set[Accelerator]:
    """The devices of `tensors`, and the current accelerator if it has been initialised."""
    devices = {_accelerator(each.device) for each in tensors if not (each.is_cpu or each.is_meta)}
    current = torch.accelerator.current_accelerator()
    if current is not None:
        kind, module, _ = _accelerator(current)
        if hasattr(module, "is_initialized") and module.is_initialized():
            devices.add(Accelerator(kind, module, module.current_device()))
    return devices


class RandomState:
    """The state of the default generators of the CPU and of `devices`."""

    __slots__ = ("_cpu", "_devices")

    def __init__(self, devices: Iterable[Accelerator]) -> None:
        self._cpu = torch.default_generator.get_state()
        self._devices = [(each, each.module.get_rng_state(each.number)) for each in devices]

    def restore(self) -> None:
        """Set the generators back to this state."""
        torch.default_generator.set_state(self._cpu)
        for device, state in self._devices:
            device.module.set_rng_state(state, device.number)


class CallState:
    """Random state, autocast and the default device, as they are on construction."""

    def __init__(self, devices: set[Accelerator], preserve_rng_state: bool) -> None:
        self._devices = devices
        self._preserve_rng_state = preserve_rng_state
        self._random_state = self.random_state()
        self._autocast = {
            kind: (torch.get_autocast_dtype(kind), torch.is_autocast_enabled(kind))
            for kind in {"cpu", *(device.type for device in devices)}
            if torch.amp.is_autocast_available(kind)
        }
        self._autocast_cache = torch.is_autocast_cache_enabled()
        self._vmap_level = maybe_current_level()
        self._default_device: torch.device | None = None
        for mode in _get_current_function_mode_stack():
            if isinstance(mode, DeviceContext):
                self._default_device = mode.device

    def random_state(self) -> RandomState | None:
        """The present state of the generators that this checkpoint preserves."""
        return RandomState(self._devices) if self._preserve_rng_state else None

    def enter(self, stack: ExitStack) -> None:
        """Bring the recorded state back until `stack` closes."""
        if self._vmap_level not in (None, maybe_current_level()):
            stack.enter_context(_explaining_vmap())
        if self._random_state is not None:
            stack.callback(RandomState(self._devices).restore)
            self._random_state.restore()
        for kind, (dtype, enabled) in self._autocast.items():
            if (dtype, enabled) != (
                torch.get_autocast_dtype(kind),
                torch.is_autocast_enabled(kind),
            ):
                stack.enter_context(torch.autocast(kind, dtype, enabled, self._autocast_cache))
        if self._default_device is not None:
            stack.enter_context(self._default_device)


@contextmanager
def _explaining_vmap() -> Iterator[None]:
    """A `vmap` that has ended cannot be entered again. A replay fails if it needs the batches."""
    try:
        yield
    except RuntimeError as error:
        raise CheckpointError(
            "A checkpoint that ran under torch.vmap cannot be replayed after the vmap has ended. "
            "Put the vmap inside the checkpointed function."
        ) from error
