"""The vendor's fused optimizers of Adam's family."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.optim.optimizer import ParamsT, required

from foothill.optim.base import Gradients, Group, NpuFusedOptimizerBase, with_decay

_MOMENTS = ("exp_avg", "exp_avg_sq")
# For NpuFusedBertAdam: the share of the learning rate after the warm-up, by that of steps done.
_SCHEDULES: dict[str, Callable[[float, float], float]] = {
    "warmup_constant": lambda done, warmup: 1.0,
    "warmup_cosine": lambda done, warmup: (1 + math.cos(math.pi * done)) / 2,
    "warmup_linear": lambda done, warmup: max((done - 1) / (warmup - 1), 0.0),
    "warmup_poly": lambda done, warmup: (1 - done) ** 0.5,
}


def _update_moments(
    state: dict[str, Any], grad: torch.Tensor, beta1: float, beta2: float
) -> tuple[torch.Tensor, torch.Tensor]:
    mean = state["exp_avg"].mul_(beta1).add_(grad, alpha=1 - beta1)
    return mean, state["exp_avg_sq"].mul_(beta2).addcmul_(grad, grad, value=1 - beta2)


def _adam_terms(
    optimizer: NpuFusedOptimizerBase, parameter: torch.Tensor, grad: torch.Tensor, group: Group
) -> tuple[torch.Tensor, torch.Tensor, float]:
    """Updates the moments. The parameter's step is `first / second * third` of the results."""
    keeps_maximum = group.get("amsgrad", False)
    state = optimizer._state_for_step(parameter, *_MOMENTS, *["max_exp_avg_sq"] * keeps_maximum)
    beta1, beta2 = group["betas"]
    mean, square = _update_moments(state, grad, beta1, beta2)
    if keeps_maximum:
        square = state["max_exp_avg_sq"].clamp_(min=square)
    scale = square.sqrt().div_(math.sqrt(1 - beta2 ** state["step"])).add_(group["eps"])
    return mean, scale, -group["lr"] / (1 - beta1 ** state["step"])


class NpuFusedAdam(NpuFusedOptimizerBase):
    """Adam, whose weight decay is part of the gradient."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
    ) -> None:
        defaults = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, defaults | {"amsgrad": amsgrad})

    def _update(self, parameter: torch.Tensor, grad: torch.Tensor, group: Group) -> None:
        mean, scale, size = _adam_terms(self, parameter, with_decay(grad, parameter, group), group)
        parameter.addcdiv_(mean, scale, value=size)


class NpuFusedAdamW(NpuFusedOptimizerBase):
    """AdamW, whose weight decay shrinks the parameter itself."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
    ) -> None:
        defaults = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, defaults | {"amsgrad": amsgrad})

    def _update(self, parameter: torch.Tensor, grad: torch.Tensor, group: Group) -> None:
        mean, scale, size = _adam_terms(self, parameter, grad, group)
        parameter.mul_(1 - group["lr"] * group["weight_decay"])
        parameter.addcdiv_(mean, scale, value=size)


class NpuFusedAdamP(NpuFusedOptimizerBase):
    """AdamP: AdamW without the part of a step that only changes a scale-invariant weight's norm."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        delta: float = 0.1,
        wd_ratio: float = 0.1,
        nesterov: bool = False,
    ) -> None:
        defaults = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        super().__init__(
            params, defaults | {"delta": delta, "wd_ratio": wd_ratio, "nesterov": nesterov}
        )

    def _update(self, parameter: torch.Tensor, grad: torch.Tensor, group: Group) -> None:
        mean, scale, size = _adam_terms(self, parameter, grad, group)
        step = (grad.lerp(mean, group["betas"][0]) if group["nesterov"] else mean) / scale
        decay, eps = group["weight_decay"], group["eps"]
        # A weight counts as scale-invariant, by channel or whole, if its gradient is orthogonal.
        for rows in (len(parameter), 1) if parameter.dim() > 1 else ():
            weights, gradients = parameter.reshape(rows, -1), grad.reshape(rows, -1)
            unit = weights / (weights.norm(dim=1, keepdim=True) + eps)
            cosines = (unit * gradients).sum(1).abs() / (gradients.norm(dim=1) + eps)
            if cosines.max() < group["delta"] / math.sqrt(weights.size(1)):
                radial = unit * (unit * step.reshape(rows, -1)).sum(1, keepdim=True)
                step, decay = step - radial.reshape_as(step), decay * group["wd_ratio"]
                break
        parameter.mul_(1 - group["lr"] * decay).add_(step, alpha=size)


class NpuFusedLamb(NpuFusedOptimizerBase):
    """LAMB: each parameter's step is scaled to its norm, or to 10 if that is less."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-6,
        weight_decay: float = 0,
        adam: bool = False,
        use_global_grad_norm: bool = False,
    ) -> None:
        super().__init__(
            params, {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        )
        self.adam, self.use_global_grad_norm = adam, use_global_grad_norm

    def _prepared(self, gradients: Gradients) -> Gradients:
        if not self.use_global_grad_norm:
            return gradients
        norm = torch.nn.utils.get_total_norm([g.float() for g in self._gradients().values()])
        return {parameter: grad / norm.clamp(min=1) for parameter, grad in gradients.items()}

    def _update(self, parameter: torch.Tensor, grad: torch.Tensor, group: Group) -> None:
        state = self._state_for_step(parameter, *_MOMENTS)
        mean, square = _update_moments(state, grad, *group["betas"])
        step = with_decay(mean / square.sqrt().add_(group["eps"]), parameter, group)
        if not self.adam:
            of_weight, of_step = parameter.norm().clamp(max=10), step.norm()
            step *= torch.where((of_weight == 0) | (of_step == 0), 1, of_weight / of_step)
        parameter.add_(step, alpha=-group["lr"])


class NpuFusedBertAdam(NpuFusedOptimizerBase):
    """BERT's Adam: no correction of bias, a schedule of its own, and clipping in each group."""

    def __init__(
        self,
        params: ParamsT,
        lr: Any = required,
        warmup: float = -1,
        t_total: int = -1,
        schedule: str = "warmup_linear",
        b1: float = 0.9,
        b2: float = 0.999,
        e: float = 1e-6,
        weight_decay: float = 0.01,
        max_grad_norm: float = 1.0,
    ) -> None:
        if not 0 <= warmup < 1 and warmup != -1:
            raise ValueError(f"Invalid warmup: {warmup}")
        if schedule not in _SCHEDULES:
            raise ValueError(f"Invalid schedule parameter: {schedule}")
        for name, beta in {"b1": b1, "b2": b2}.items():
            if not 0 <= beta < 1:
                raise ValueError(f"Invalid {name} parameter: {beta}")
        defaults = {"lr": lr, "schedule": schedule, "warmup": warmup, "t_total": t_total}
        defaults |= {"b1": b1, "b2": b2, "e": e, "weight_decay": weight_decay}
        super().__init__(params, defaults | {"max_grad_norm": max_grad_norm})
        self.max_grad_norm = max_grad_norm

    def _prepared(self, gradients: Gradients) -> Gradients:
        for dtype in (torch.float32, torch.float16):  # The vendor has a buffer for each.
            alike = [parameter for parameter in gradients if parameter.dtype == dtype]
            if alike and self.max_grad_norm > 0:
                norm = torch.nn.utils.get_total_norm([gradients[each].float() for each in alike])
                torch.nn.utils.clip_grads_with_norm_(alike, self.max_grad_norm, norm)
        return gradients

    def _update(self, parameter: torch.Tensor, grad: torch.Tensor, group: Group) -> None:
        state = self._state_for_step(parameter, *_MOMENTS)
        mean, square = _update_moments(state, grad, group["b1"], group["b2"])
        share = 1.0
        if group["t_total"] != -1:
            done, warmup = (state["step"] - 1) / group["t_total"], group["warmup"]
            share = done / warmup if done < warmup else _SCHEDULES[group["schedule"]](done, warmup)
        step = with_decay(mean / square.sqrt().add_(group["e"]), parameter, group)
        parameter.add_(step, alpha=-group["lr"] * share)
