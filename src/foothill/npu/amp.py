"""Mixed precision under the vendor's names. `torch.autocast("npu")` is the same thing."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from foothill import _C
from foothill._base import limit_checks
from foothill.npu._deprecated import Standing, standing_as  # noqa: F401
from foothill.npu.devices import is_bf16_supported


class autocast(torch.amp.autocast_mode.autocast):
    """`torch.autocast("npu")`: runs the ops on the vendor's lists in a lower precision."""

    def __init__(
        self, enabled: bool = True, dtype: torch.dtype = torch.float16, cache_enabled: bool = True
    ) -> None:
        super().__init__("npu", enabled=enabled, dtype=dtype, cache_enabled=cache_enabled)


class GradScaler(torch.amp.grad_scaler.GradScaler):
    """`torch.GradScaler("npu")`, with the vendor's `dynamic` argument.

    As on a card, one optimizer's overflow also skips each that is stepped after it, until `update`,
    and the scaler prints what it does. With `dynamic=False` the scale stays fixed, and no step is
    skipped for an overflow.
    """

    def __init__(
        self,
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        dynamic: bool = True,
        enabled: bool = True,
    ) -> None:
        super().__init__("npu", init_scale, growth_factor, backoff_factor, growth_interval, enabled)
        self._dynamic = dynamic
        self._has_overflow = False

    def unscale_(self, optimizer: torch.optim.Optimizer) -> None:
        """Divides the optimizer's gradients by the scale, and notes any overflow."""
        # PyTorch's goes through float64, of which a card warns. The vendor's does not.
        with limit_checks.suspended():
            super().unscale_(optimizer)

    def _unscale_grads_(self, *args: Any, **kwargs: Any) -> dict[torch.device, torch.Tensor]:
        overflows = super()._unscale_grads_(*args, **kwargs)
        if not self._dynamic:
            for flag in overflows.values():
                flag.zero_()
        elif _C.limits_enforced():
            if _C.has_overflowed():  # Only on a chip that saturates, where no inf would show it.
                for flag in overflows.values():
                    flag.fill_(1)
            if any(flag.item() for flag in overflows.values()):
                self._has_overflow = True
            elif self._skips_for_another():
                for flag in overflows.values():  # A fused optimizer reads these itself.
                    flag.fill_(1)
        return overflows

    def _skips_for_another(self) -> bool:
        how = "An overflow in one optimizer's gradients skips the step of another."
        return self._has_overflow and _C.differs("GradScaler", how)

    def _maybe_opt_step(
        self, optimizer: torch.optim.Optimizer, optimizer_state: Any, *args: Any, **kwargs: Any
    ) -> Any:
        overflows = optimizer_state["found_inf_per_device"].values()
        if self._has_overflow and (any(map(bool, overflows)) or self._skips_for_another()):
            print("Gradient overflow. Skipping step")
            return None
        return super()._maybe_opt_step(optimizer, optimizer_state, *args, **kwargs)

    def update(self, new_scale: float | torch.Tensor | None = None) -> None:
        """Adjusts the scale for the next step, unless it is fixed, or sets it to `new_scale`."""
        prints = self._enabled and self._dynamic and new_scale is None
        before = self.get_scale() if prints and _C.limits_enforced() else None
        super().update(self._scale if new_scale is None and not self._dynamic else new_scale)
        if before is not None and (after := self.get_scale()) != before:
            change = "reducing" if after < before else "increasing"
            print(f"Loss scaler {change} loss scale to {after}")
        _C.clear_overflow()
        self._has_overflow = False

    def state_dict(self) -> dict[str, Any]:
        """PyTorch's state, and `dynamic`. It is empty if the scaler is disabled."""
        state = super().state_dict()
        return state | {"dynamic": self._dynamic} if state else state

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restores a state, either this class's or that of PyTorch's scaler."""
        super().load_state_dict(state_dict)
        self._dynamic = state_dict.get("dynamic", self._dynamic)


def custom_fwd(
    fwd: Callable[..., Any] | None = None, *, cast_inputs: torch.dtype | None = None
) -> Any:
    """Decorates an autograd function's `forward` for autocast, as `torch.amp.custom_fwd` does."""
    return torch.amp.autocast_mode.custom_fwd(fwd, device_type="npu", cast_inputs=cast_inputs)


def custom_bwd(bwd: Callable[..., Any]) -> Any:
    """Decorates an autograd function's `backward`, to run with the autocast state of `forward`."""
    return torch.amp.autocast_mode.custom_bwd(bwd, device_type="npu")


def get_amp_supported_dtype() -> list[torch.dtype]:
    """The dtypes that autocast accepts. bfloat16 is one only if the chip has it."""
    return [torch.float16, *([torch.bfloat16] if is_bf16_supported() else []), torch.float32]


def is_autocast_enabled() -> bool:
    """Whether autocast is on for npu, in this thread."""
    return torch.is_autocast_enabled("npu")


def set_autocast_enabled(enable: bool) -> None:
    """Turns autocast on or off for npu, in this thread."""
    torch.set_autocast_enabled("npu", enable)


def get_autocast_dtype() -> torch.dtype:
    """The dtype that autocast lowers to on npu: float16 at first."""
    return torch.get_autocast_dtype("npu")


def set_autocast_dtype(dtype: torch.dtype) -> None:
    """Sets the dtype that autocast lowers to on npu, in this thread."""
    torch.set_autocast_dtype("npu", dtype)
