"""Mixed precision under the vendor's names. `torch.autocast("npu")` is the same thing."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from foothill._base import limit_checks
from foothill.npu._deprecated import Standing, standing_as  # noqa: F401
from foothill.npu.devices import is_bf16_supported


class autocast(torch.amp.autocast_mode.autocast):
    def __init__(
        self, enabled: bool = True, dtype: torch.dtype = torch.float16, cache_enabled: bool = True
    ) -> None:
        super().__init__("npu", enabled=enabled, dtype=dtype, cache_enabled=cache_enabled)


class GradScaler(torch.amp.grad_scaler.GradScaler):
    """With `dynamic=False` the scale stays fixed, and no step is skipped for an overflow."""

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

    def unscale_(self, optimizer: torch.optim.Optimizer) -> None:
        # PyTorch's goes through float64, of which a card warns. The vendor's does not.
        with limit_checks.suspended():
            super().unscale_(optimizer)

    def _unscale_grads_(self, *args: Any, **kwargs: Any) -> dict[torch.device, torch.Tensor]:
        overflows = super()._unscale_grads_(*args, **kwargs)
        if not self._dynamic:
            for flag in overflows.values():
                flag.zero_()
        return overflows

    def update(self, new_scale: float | torch.Tensor | None = None) -> None:
        super().update(self._scale if new_scale is None and not self._dynamic else new_scale)

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict()
        return state | {"dynamic": self._dynamic} if state else state

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self._dynamic = state_dict.get("dynamic", self._dynamic)


def custom_fwd(
    fwd: Callable[..., Any] | None = None, *, cast_inputs: torch.dtype | None = None
) -> Any:
    return torch.amp.autocast_mode.custom_fwd(fwd, device_type="npu", cast_inputs=cast_inputs)


def custom_bwd(bwd: Callable[..., Any]) -> Any:
    return torch.amp.autocast_mode.custom_bwd(bwd, device_type="npu")


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.float16, *([torch.bfloat16] if is_bf16_supported() else []), torch.float32]


def is_autocast_enabled() -> bool:
    return torch.is_autocast_enabled("npu")


def set_autocast_enabled(enable: bool) -> None:
    torch.set_autocast_enabled("npu", enable)


def get_autocast_dtype() -> torch.dtype:
    return torch.get_autocast_dtype("npu")


def set_autocast_dtype(dtype: torch.dtype) -> None:
    torch.set_autocast_dtype("npu", dtype)
