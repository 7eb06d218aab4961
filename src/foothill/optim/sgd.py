"""The vendor's fused SGD."""

from __future__ import annotations

from typing import Any

import torch
from torch.optim.optimizer import ParamsT, required

from foothill.optim.base import Group, NpuFusedOptimizerBase, with_decay


class NpuFusedSGD(NpuFusedOptimizerBase):
    """Stochastic gradient descent, with momentum if asked."""

    def __init__(
        self,
        params: ParamsT,
        lr: Any = required,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
    ) -> None:
        if nesterov and (momentum <= 0 or dampening != 0):
            raise ValueError("Nesterov momentum requires a momentum and zero dampening")
        defaults = {"lr": lr, "momentum": momentum, "dampening": dampening}
        super().__init__(params, defaults | {"weight_decay": weight_decay, "nesterov": nesterov})

    def _update(self, parameter: torch.Tensor, grad: torch.Tensor, group: Group) -> None:
        step, state = with_decay(grad, parameter, group), self.state[parameter]
        if momentum := group["momentum"]:
            if "momentum_buffer" in state:
                state["momentum_buffer"].mul_(momentum).add_(step, alpha=1 - group["dampening"])
            else:
                state["momentum_buffer"] = step.clone()
            velocity = state["momentum_buffer"]
            step = step.add(velocity, alpha=momentum) if group["nesterov"] else velocity
        parameter.add_(step, alpha=-group["lr"])
