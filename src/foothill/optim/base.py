"""What the vendor's fused optimizers share. Source: Ascend/pytorch, torch_npu/optim/."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

import torch
from torch.optim.optimizer import ParamsT
from torch.utils.weak import WeakIdKeyDictionary, WeakIdRef

from foothill._base import missing

Group: TypeAlias = dict[str, Any]
Gradients: TypeAlias = dict[torch.Tensor, torch.Tensor]

# The settings that must not be negative, in the words of the vendor's errors.
_NOT_NEGATIVE = {
    "lr": "learning rate",
    "eps": "epsilon value",
    "e": "epsilon value",
    "momentum": "momentum value",
    "weight_decay": "weight_decay value",
    "alpha": "alpha value",
}
_OWN_SETTINGS = ("adam", "use_global_grad_norm", "max_grad_norm")


class NpuFusedOptimizerBase(torch.optim.Optimizer):
    """An optimizer with the vendor's state, order of arithmetic and refusals.

    The vendor's classes move all gradients into one buffer at their first step, and from then on
    read only that. These read `.grad` at every step, and warn where the two would part.
    """

    is_fused_optimizer = True
    get_combined_grads = missing.Member()
    get_combined_params = missing.Member()

    # By parameter, its gradient at the first step. Pickles leave it out.
    _first_gradients: WeakIdKeyDictionary | None = None
    _has_warned = False

    def __init__(self, params: ParamsT, default: Group) -> None:
        for name, words in _NOT_NEGATIVE.items():
            if isinstance(default.get(name), int | float | torch.Tensor) and default[name] < 0:
                raise ValueError(f"Invalid {words}: {default[name]}")
        for index, beta in enumerate(default.get("betas", ())):
            if not 0 <= beta < 1:
                raise ValueError(f"Invalid beta parameter at index {index}: {beta}")
        super().__init__(params, default)

    def __getstate__(self) -> dict[str, Any]:
        """PyTorch's state, and the settings that the vendor keeps outside the groups."""
        return super().__getstate__() | {k: v for k, v in vars(self).items() if k in _OWN_SETTINGS}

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
            own = {each: gradients[each] for each in group["params"] if each in gradients}
            for parameter, grad in self._prepared(own).items():
                self._update(parameter, grad, group)
        return loss

    def _gradients(self) -> Gradients:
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

    def _warn_if_replaced(self, gradients: Gradients) -> None:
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
                f"foothill: a gradient has been replaced since {type(self).__name__}'s first step, "
                "as model.zero_grad() does. The vendor's optimizer reads only the tensors that it "
                "saw then, so it would miss the new one. Clear gradients with "
                "optimizer.zero_grad(), or use an optimizer of torch.optim.",
                stacklevel=5,  # Past step() and PyTorch's two wrappers of it.
            )

    def _state_for_step(self, parameter: torch.Tensor, *zeros: str) -> dict[str, Any]:
        """A parameter's state with this step counted. At first, the named tensors are zeros."""
        state: dict[str, Any] = self.state[parameter]
        state.update({name: torch.zeros_like(parameter) for name in zeros if name not in state})
        state["step"] = int(state.get("step", 0)) + 1
        return state

    def _prepared(self, gradients: Gradients) -> Gradients:
        """One group's gradients as `_update` gets them."""
        return gradients

    def _update(self, parameter: torch.Tensor, grad: torch.Tensor, group: Group) -> None:
        raise NotImplementedError(
            missing.message("an optimizer that is built on NpuFusedOptimizerBase's buffers")
        )


def with_decay(grad: torch.Tensor, parameter: torch.Tensor, group: Group) -> torch.Tensor:
    """The gradient with that of an L2 penalty of `weight_decay`."""
    return grad.add(parameter, alpha=group["weight_decay"]) if group["weight_decay"] else grad
