"""Questions about a tensor that several modules ask."""

from typing import NamedTuple

import torch
from torch import Tensor


def base_of(tensor: Tensor) -> Tensor:
    """The tensor that `tensor` is a view of, or else itself."""
    base = tensor._base
    return tensor if base is None else base


def is_parameter(tensor: Tensor) -> bool:
    """Whether this is a parameter or a view of one, so that letting go of it frees nothing."""
    base = base_of(tensor)
    # The first test spares most tensors the second, which runs Python code.
    return type(base) is not Tensor and isinstance(base, torch.nn.Parameter)


def version_of(tensor: Tensor) -> int:
    """The count of in-place changes. Inference tensors have none and cannot change here."""
    try:
        return tensor._version
    except RuntimeError:
        return 0


def is_plain(tensor: Tensor) -> bool:
    """Whether dtype, sizes, strides and bytes say all there is to say about the tensor."""
    return (
        type(tensor) is Tensor
        and tensor.layout is torch.strided
        and not (tensor.is_conj() or tensor.is_neg() or tensor.is_nested or tensor.is_quantized)
    )


class Span(NamedTuple):
    """The elements of a storage from a tensor's first to its last, with `end` exclusive."""

    start: int
    end: int

    @classmethod
    def of(cls, tensor: Tensor) -> "Span":
        """The span of a plain tensor."""
        start = int(tensor.storage_offset())
        if tensor.is_contiguous():
            return cls(start, start + tensor.numel())
        steps = zip(tensor.shape, tensor.stride(), strict=True)
        return cls(start, start + 1 + sum((size - 1) * stride for size, stride in steps))
