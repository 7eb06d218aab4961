"""The vendor's fused AdamW optimizer."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch.optim.optimizer import ParamsT
from torch.utils.weak import WeakIdKeyDictionary, WeakIdRef

from foothill._base import missing


class NpuFusedAdamW(torch.optim.Optimizer):
    """AdamW, with the vendor's state, order of arithmetic and refusals.

    The vendor's class moves all gradients into one buffer at its first step, and from then on reads
    only that. This one reads `.grad` at every step, and warns where the two would part.
    """

    is_fused_optimizer = True
    get_combined_grads = missing.Member()
    get_combined_params = missing.Member()

    # By parameter, its gradient at the first step. Pickles leave it out.
    _first_gradients: WeakIdKeyDictionary | None = None
    _has_warned = False

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
    ) -> None:
        settings = {"learning rate": lr, "epsilon value": eps, "weight_decay value": weight_decay}
        for name, value in settings.items():
            if value < 0:
                raise ValueError(f"Invalid {name}: {value}")
        for index, beta in enumerate(betas):
            if not 0 <= beta < 1:
                raise ValueError(f"Invalid beta parameter at index {index}: {beta}")
        defaults = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, defaults | {"amsgrad": amsgrad})

    def zero_grad(self, set_to_none: bool = False) -> None:
        """Fills the gradients with zeros. Like the vendor's, it refuses `set_to_none`."""
        if set_to_none:
            raise ValueError("set_to_none is not supported in fused optimizers")
        super().zero_grad(set_to_none=False)

    def clip_grad_norm_fused_(self, max_norm: float, norm_type: float = 2) -> torch.Tensor:
        """Scales the gradients to a total norm of at most `max_norm`. Returns the norm before."""
        gradients = self._gradients()
        norm = torch.nn.utils.get_total_norm([g.float() for g in gradients.values()], norm_type)
        torch.nn.utils.clip_grads_with_norm_(list(gradients), max_norm, norm)
        return norm

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates each parameter that has a gradient. Returns the closure's result, if any."""
        # As in the vendor's class, a closure that calls backward must enable gradients itself.
        loss = None if closure is None else closure()
        gradients = self._gradients()
        self._warn_if_replaced(gradients)
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter in gradients:
                    self._update(parameter, gradients[parameter], group)
        return loss

    def _gradients(self) -> dict[torch.Tensor, torch.Tensor]:
        parameters = (parameter for group in self.param_groups for parameter in group["params"])
        gradients = {each: each.grad for each in parameters if each.grad is not None}
        for parameter in gradients:
            if parameter.dtype not in (torch.float32, torch.float16):
                raise TypeError(
                    "Fused optimizer's parameters must be either float32 or float16, "
                    f"but received {parameter.dtype}"
                )
            if parameter.device.type != "npu":
                raise RuntimeError(
                    f"Fused optimizer's parameters must be on an npu, but one is on "
                    f"{parameter.device}"
                )
        return gradients

    def _warn_if_replaced(self, gradients: dict[torch.Tensor, torch.Tensor]) -> None:
        if not self._first_gradients:
            self._first_gradients = WeakIdKeyDictionary(
                {parameter: WeakIdRef(gradient) for parameter, gradient in gradients.items()}
            )
        first = self._first_gradients
        if not self._has_warned and any(
            parameter not in first or first[parameter]() is not gradient
            for parameter, gradient in gradients.items()
        ):
            self._has_warned = True
            warnings.warn(
                "foothill: a gradient has been replaced since NpuFusedAdamW's first step, as "
                "model.zero_grad() does. The vendor's optimizer reads only the tensors that it saw "
                "then, so it would miss the new one. Clear gradients with optimizer.zero_grad(), "
                "or use torch.optim.AdamW.",
                stacklevel=5,  # Past step() and PyTorch's two wrappers of it.
            )

    def _update(self, parameter: torch.Tensor, grad: torch.Tensor, group: dict[str, Any]) -> None:
        state = self.state[parameter]
        if not state:
            moments = ["exp_avg", "exp_avg_sq", *(["max_exp_avg_sq"] if group["amsgrad"] else [])]
            state.update({name: torch.zeros_like(parameter) for name in moments}, step=0)
        step = state["step"] = int(state["step"]) + 1
        beta1, beta2 = group["betas"]
        mean = state["exp_avg"].mul_(beta1).add_(grad, alpha=1 - beta1)
        square = state["exp_avg_sq"].mul_(beta2).addcmul_(grad, grad, value=1 - beta2)
        if group["amsgrad"]:
            square = state["max_exp_avg_sq"].clamp_(min=square)
        scale = square.sqrt().div_(math.sqrt(1 - beta2**step)).add_(group["eps"])
        parameter.mul_(1 - group["lr"] * group["weight_decay"])
        parameter.addcdiv_(mean, scale, value=-group["lr"] / (1 - beta1**step))
