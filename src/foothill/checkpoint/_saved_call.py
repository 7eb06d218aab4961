"""A call that is to be made again, and where its inputs wait in the meantime."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from foothill.checkpoint._options import Context
from foothill.checkpoint._parameters import active_substitutions
from foothill.checkpoint._tensors import is_parameter, is_plain, span_of
from foothill.checkpoint._tree import Args, FlatTree, Kwargs

_Fetch = Callable[[], Tensor]


class SavedCall:
    """A function with its arguments, and the contexts and parameters to call it with."""

    def __init__(
        self,
        function: Callable[..., Any],
        args: Args,
        kwargs: Kwargs,
        swap_inputs: bool,
        contexts: list[Context],
    ) -> None:
        self.contexts = contexts
        self.substitutions = active_substitutions()
        self._function = function
        self._positional, self._keywords = len(args), tuple(kwargs)
        self._values = FlatTree((*args, *kwargs.values()), _swap if swap_inputs else _hold)

    def bind(self) -> Callable[[], object]:
        """Fetch the arguments, and return the function with them bound."""
        values = self._values.rebuild(lambda fetch: fetch())
        kwargs = dict(zip(self._keywords, values[self._positional :], strict=True))
        return partial(self._function, *values[: self._positional], **kwargs)


def _hold(tensor: Tensor) -> _Fetch:
    """Save an input as autograd would, so that an enclosing checkpoint or offload hook sees it."""
    if tensor.is_inference():
        return lambda: tensor
    return torch._C._autograd._make_saved_tensor(tensor, is_output=False).unpack


def _swap(tensor: Tensor) -> _Fetch:
    """Move an input to pinned host memory, if that can free device memory."""
    if tensor.is_cpu or tensor.is_meta or is_parameter(tensor):
        return _hold(tensor)
    if not is_plain(tensor) or tensor.numel() == 0:
        return _hold(tensor)
    return _Swapped(tensor).fetch


class _Swapped:
    """A host copy of the part of the storage under a tensor, so that its strides survive.

    Both copies are queued on the current stream and the host never waits. The first is thereby
    ordered with whatever reuses the tensor's memory, and an event orders the second after it.
    """

    def __init__(self, tensor: Tensor) -> None:
        self._device = tensor.device
        self._shape, self._stride = tensor.shape, tensor.stride()
        self._requires_grad = tensor.requires_grad
        span = tensor.detach().as_strided((span_of(tensor),), (1,))
        self._host = torch.empty_like(span, device="cpu", pin_memory=True)
        self._host.copy_(span, non_blocking=True)
        self._copied = torch.accelerator.current_stream(self._device).record_event()

    def fetch(self) -> Tensor:
        """Copy the tensor back to its device."""
        torch.accelerator.current_stream(self._device).wait_event(self._copied)
        span = self._host.to(self._device, non_blocking=True)
        return span.as_strided(self._shape, self._stride).requires_grad_(self._requires_grad)
