"""Lets a checkpoint's inputs wait for the replay in pinned host memory."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

from foothill.checkpoint._tensors import Span, is_parameter, is_plain


class HostCopy:
    """A host copy of a span of a tensor's storage.

    Both copies are queued on the current stream and the host never waits. The first is thereby
    ordered with whatever reuses the tensor's memory, and an event orders the second after it.
    """

    def __init__(self, tensor: Tensor, span: Span) -> None:
        self.start = span.start
        self._device = tensor.device
        elements = tensor.detach().as_strided((span.end - span.start,), (1,), span.start)
        self._host = torch.empty_like(elements, device="cpu", pin_memory=True)
        self._host.copy_(elements, non_blocking=True)
        self._copied = torch.accelerator.current_stream(self._device).record_event()

    def upload(self) -> Tensor:
        """Copy the span back to its device."""
        torch.accelerator.current_stream(self._device).wait_event(self._copied)
        return self._host.to(self._device, non_blocking=True)


# What one replay has brought back so far.
Uploads = dict[HostCopy, Tensor]


class SwappedTensor:
    """Where a tensor lies within a host copy, so that it comes back with the same strides."""

    def __init__(self, tensor: Tensor, copy: HostCopy) -> None:
        self._copy = copy
        self._geometry = tensor.shape, tensor.stride(), tensor.storage_offset() - copy.start
        self._requires_grad = tensor.requires_grad

    def fetch(self, uploads: Uploads) -> Tensor:
        """Return the tensor on its device. Its host copy is uploaded unless `uploads` has it."""
        if self._copy not in uploads:
            uploads[self._copy] = self._copy.upload()
        return uploads[self._copy].as_strided(*self._geometry).requires_grad_(self._requires_grad)


def swap_out(tensors: Iterable[Tensor]) -> dict[int, SwappedTensor]:
    """Copy to the host each tensor that may free device memory, and return them by `id`.

    Tensors whose spans overlap share a copy, or each column of a matrix would take all of it.
    """
    by_storage = defaultdict(list)
    for tensor in filter(_can_swap, tensors):
        by_storage[tensor.untyped_storage(), tensor.dtype].append(tensor)
    swapped = {}
    for views in by_storage.values():
        for span, group in _overlapping(views):
            copy = HostCopy(group[0], span)
            swapped.update({id(tensor): SwappedTensor(tensor, copy) for tensor in group})
    return swapped


def _can_swap(tensor: Tensor) -> bool:
    if tensor.is_cpu or tensor.is_meta or is_parameter(tensor):
        return False
    return is_plain(tensor) and tensor.numel() > 0


def _overlapping(views: list[Tensor]) -> list[tuple[Span, list[Tensor]]]:
    """Group views of one storage whose spans overlap, each group with the span that covers it."""
    groups: list[tuple[Span, list[Tensor]]] = []
    for view in sorted(views, key=Span.of):
        span = Span.of(view)
        if groups and span.start < groups[-1][0].end:
            covered, group = groups.pop()
            span = Span(covered.start, max(covered.end, span.end))
        else:
            group = []
        group.append(view)
        groups.append((span, group))
    return groups
