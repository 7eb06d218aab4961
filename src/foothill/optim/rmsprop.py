"""The vendor's fused optimizers that divide by a running root mean square."""

from __future__ import annotations

import torch
from torch.optim.optimizer import ParamsT

from foothill.optim.base import Group, NpuFusedOptimizerBase, with_decay


def _mean_square(
    optimizer: NpuFusedOptimizerBase, parameter: torch.Tensor, grad: torch.Tensor, group: Group
) -> torch.Tensor:
    """Takes a step of RMSprop's averages. Returns that of the square, or the variance."""
    optional = {"momentum_buffer": group["momentum"] > 0, "grad_avg": group["centered"]}
    state = optimizer._state_for_step(parameter, "square_avg", *filter(optional.get, optional))
    alpha = group["alpha"]
    square: torch.Tensor = state["square_avg"].mul_(alpha).addcmul_(grad, grad, value=1 - alpha)
    if not group["centered"]:
        return square
    mean = state["grad_avg"].mul_(alpha).add_(grad, alpha=1 - alpha)
    return square.addcmul(mean, mean, value=-1)


class NpuFusedRMSprop(NpuFusedOptimizerBase):
    """RMSprop, as PyTorch has it."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
    ) -> None:
        defaults = {"lr": lr, "momentum": momentum, "alpha": alpha, "eps": eps}
        super().__init__(params, defaults | {"centered": centered, "weight_decay": weight_decay})

    def _update(self, parameter: torch.Tensor, grad: torch.Tensor, group: Group) -> None:
        grad = with_decay(grad, parameter, group)
        step = grad / _mean_square(self, parameter, grad, group).sqrt().add_(group["eps"])
        if group["momentum"] > 0:
            step = self.state[parameter]["momentum_buffer"].mul_(group["momentum"]).add_(step)
        parameter.add_(step, alpha=-group["lr"])


class NpuFusedRMSpropTF(NpuFusedOptimizerBase):
    """RMSprop as TensorFlow has it: the average starts at 1, and `eps` is under the root."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-2,
        alpha: float = 0.9,
        eps: float = 1e-10,
        weight_decay: float = 0,
        momentum: float = 0.0,
        centered: bool = False,
        decoupled_decay: bool = False,
        lr_in_momentum: bool = True,
    ) -> None:
        defaults = {"lr": lr, "momentum": momentum, "alpha": alpha, "eps": eps}
        defaults |= {"centered": centered, "weight_decay": weight_decay}
        defaults |= {"decoupled_decay": decoupled_decay, "lr_in_momentum": lr_in_momentum}
        super().__init__(params, defaults)

    def _update(self, parameter: torch.Tensor, grad: torch.Tensor, group: Group) -> None:
        state, rate = self.state[parameter], group["lr"]
        if "square_avg" not in state:
            state["square_avg"] = torch.ones_like(parameter)
        if group["decoupled_decay"]:
            parameter.mul_(1 - group["weight_decay"])  # The vendor's does not scale it by `lr`.
        else:
            grad = with_decay(grad, parameter, group)
        step = grad / _mean_square(self, parameter, grad, group).add(group["eps"]).sqrt_()
        if group["momentum"] > 0:
            inside, rate = (rate, 1) if group["lr_in_momentum"] else (1, rate)
            step = state["momentum_buffer"].mul_(group["momentum"]).add_(step, alpha=inside)
        parameter.add_(step, alpha=-rate)


class NpuFusedAdadelta(NpuFusedOptimizerBase):
    """Adadelta, as PyTorch has it."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
    ) -> None:
        if not 0 <= rho <= 1:
            raise ValueError(f"Invalid rho value: {rho}")
        super().__init__(params, {"lr": lr, "rho": rho, "eps": eps, "weight_decay": weight_decay})

    def _update(self, parameter: torch.Tensor, grad: torch.Tensor, group: Group) -> None:
        state = self._state_for_step(parameter, "square_avg", "acc_delta")
        grad, rho, eps = with_decay(grad, parameter, group), group["rho"], group["eps"]
        square = state["square_avg"].mul_(rho).addcmul_(grad, grad, value=1 - rho)
        step = state["acc_delta"].add(eps).sqrt_().div_(square.add(eps).sqrt_()).mul_(grad)
        state["acc_delta"].mul_(rho).addcmul_(step, step, value=1 - rho)
        parameter.add_(step, alpha=-group["lr"])
