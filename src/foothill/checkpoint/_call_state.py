"""State outside a function's arguments that its replay has to see again."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor
from torch._C._functorch import maybe_current_level
from torch.overrides import _get_current_function_mode_stack
from torch.utils._device import DeviceContext
from torch.utils.checkpoint import CheckpointError


def accelerators_in_use(tensors: Iterable[Tensor]) -> set[torch.device]:
    """The devices of `tensors`, and the current accelerator if it has been initialised."""
    devices = {tensor.device for tensor in tensors if not (tensor.is_cpu or tensor.is_meta)}
    accelerator = torch.accelerator.current_accelerator()
    if accelerator is not None:
        module = torch.get_device_module(accelerator.type)
        if hasattr(module, "is_initialized") and module.is_initialized():
            devices.add(torch.device(accelerator.type, module.current_device()))
    return devices


class RandomState:
    """The state of the default generators of the CPU and of `devices`."""

    __slots__ = ("_cpu", "_devices")

    def __init__(self, devices: Iterable[torch.device]) -> None:
        self._cpu = torch.default_generator.get_state()
        self._devices = {
            device: torch.get_device_module(device.type).get_rng_state(device) for device in devices
        }

    def restore(self) -> None:
        """Set the generators back to this state."""
        torch.default_generator.set_state(self._cpu)
        for device, state in self._devices.items():
            torch.get_device_module(device.type).set_rng_state(state, device)


class CallState:
    """Random state, autocast and the default device, as they are on construction."""

    def __init__(self, devices: set[torch.device], preserve_rng_state: bool) -> None:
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
