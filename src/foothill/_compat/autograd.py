"""The private parts of autograd that checkpointing uses, on every version of PyTorch."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
import torch.utils.checkpoint
from torch import Tensor
from torch._functorch.pyfunctorch import temporarily_clear_interpreter_stack

from foothill._compat import versions

_TORCH = versions.installed()


class _SaveForBackward(torch.autograd.Function):
    """Makes a node that is in no graph, and only holds a saved tensor."""

    @staticmethod
    def forward(needs_gradient: Tensor, boxed: list[Tensor]) -> Tensor:
        return torch.empty(0, device="cpu")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs[1])


def save_tensor(tensor: Tensor) -> Callable[[], Tensor]:
    """Saves a tensor as an op would, through any hooks. Returns the function that unpacks it."""
    if _TORCH >= (2, 12):
        return torch._C._autograd._make_saved_tensor(tensor, is_output=False).unpack
    # Apart from the program's modes and transforms, which would see ops that it did not call.
    with (
        torch._C.DisableTorchFunction(),
        torch._C._DisableTorchDispatch(),
        temporarily_clear_interpreter_stack(),
        torch.enable_grad(),
    ):
        needs_gradient = torch.empty(0, device="cpu", requires_grad=True)
        holder = _SaveForBackward.apply(needs_gradient, [tensor])  # type: ignore[no-untyped-call]
    return lambda: holder.grad_fn.saved_tensors[0]


def current_pack_hook() -> Callable[..., Any] | None:
    """The pack function of the innermost saved-tensor hooks, if there are any."""
    if _TORCH >= (2, 8):
        hooks = torch._C._autograd._top_saved_tensors_default_hooks(True)
        return None if hooks is None else hooks[0]
    from foothill import _C  # Only C++ can see them. Loading this does not turn the device on.

    return _C.current_pack_hook()


def in_graph_exec_group() -> bool:
    """Whether a `GraphExecGroup` has several backward calls share one recomputation."""
    return _TORCH >= (2, 10) and torch._C._get_graph_exec_group() is not None


def bypass_saved_tensor_hooks(policy: Any) -> None:
    """Has a selective-checkpoint mode hold its results itself, whatever hooks are active."""
    if _TORCH >= (2, 14):
        policy.respect_saved_tensors_hooks = False


def early_stop_setting() -> bool | None:
    """What an enclosing `set_checkpoint_early_stop` asks for, or None."""
    setting = torch.utils.checkpoint._enable_checkpoint_early_stop
    # Before 2.9 the default is True, which cannot be told from a request for it.
    return None if _TORCH < (2, 9) and setting else setting
