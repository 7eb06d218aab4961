"""How the inputs of a checkpoint wait for its replay."""

from collections.abc import Callable

import torch
from torch import Tensor

from foothill.checkpoint._tensors import is_parameter, is_plain, span_of

Waiting = Callable[[], Tensor]


def hold(tensor: Tensor) -> Waiting:
    """Save an input as autograd would, so that an enclosing checkpoint or offload hook sees it."""
    if tensor.is_inference():
        return lambda: tensor
    return torch._C._autograd._make_saved_tensor(tensor, is_output=False).unpack


def swap(tensor: Tensor) -> Waiting:
    """Move an input to pinned host memory, if that can free device memory."""
    if tensor.is_cpu or tensor.is_meta or is_parameter(tensor):
        return hold(tensor)
    if not is_plain(tensor) or tensor.numel() == 0:
        return hold(tensor)
    return _Swapped(tensor).fetch


class _Swapped:
    """A host copy of the stretch of storage under a tensor, so that its strides survive.

    Both copies are queued on the current stream and the host never waits. The first is thereby
    ordered with whatever reuses the tensor's memory, and an event orders the second after it.
    """

    def __init__(self, tensor: Tensor) -> None:
        self._device = tensor.device
        self._shape, self._stride = tensor.shape, tensor.stride()
        self._requires_grad = tensor.requires_grad
        stretch = tensor.detach().as_strided((span_of(tensor),), (1,))
        self._host = torch.empty_like(stretch, device="cpu", pin_memory=True)
        self._host.copy_(stretch, non_blocking=True)
        self._copied = torch.accelerator.current_stream(self._device).record_event()

    def fetch(self) -> Tensor:
        torch.accelerator.current_stream(self._device).wait_event(self._copied)
        stretch = self._host.to(self._device, non_blocking=True)
        return stretch.as_strided(self._shape, self._stride).requires_grad_(self._requires_grad)
