"""Moving tensors into one buffer, so that one op reaches them all."""

from __future__ import annotations

from collections.abc import Sequence

import torch


@torch.no_grad()
def npu_combine_tensors(
    list_of_tensor: Sequence[torch.Tensor], require_copy_value: bool = True
) -> torch.Tensor | None:
    """Makes the tensors consecutive parts of a new flat one, which it returns. None if empty.

    Without `require_copy_value` they lose their values, and are zeros.
    """
    for tensor in list_of_tensor:
        if tensor is None:
            raise RuntimeError("Tensors to combine must not have `None`.")
        if tensor.dtype != list_of_tensor[0].dtype:
            raise RuntimeError("Tensors to combine must have the same dtype.")
        if tensor.device.type != "npu":
            raise RuntimeError(f"Tensors to combine must be on NPU, got {tensor.device.type}.")
        if not tensor.is_contiguous():
            raise RuntimeError("Tensors to combine must be contiguous.")
    sizes = [tensor.numel() for tensor in list_of_tensor]
    if not any(sizes):
        return None
    combined = list_of_tensor[0].new_zeros(sum(sizes))
    for tensor, part in zip(list_of_tensor, combined.split(sizes), strict=True):
        if require_copy_value:
            part.copy_(tensor.flatten())
        # As on a card, each keeps a storage of its own size.
        start = part.storage_offset() * part.element_size()
        own = combined.untyped_storage()[start : start + part.nbytes]
        tensor.data = part.new_empty(0).set_(own, 0, tensor.shape)
    return combined


def get_part_combined_tensor(
    combined_tensor: torch.Tensor | None, index: int, size: int
) -> torch.Tensor | None:
    """`size` elements of the buffer from `index` on, over the same bytes. None for no elements."""
    if combined_tensor is None or size == 0:
        return None
    if index < 0 or size < 0 or index + size > combined_tensor.numel():
        raise RuntimeError(
            f"{size} elements from {index} on do not lie within the combined tensor's "
            f"{combined_tensor.numel()}"
        )
    return combined_tensor.detach().narrow(0, index, size)


def is_combined_tensor_valid(
    combined_tensor: torch.Tensor | None, list_of_tensor: Sequence[torch.Tensor | None]
) -> bool:
    """Whether each tensor is contiguous and still starts within the buffer."""
    start, size = (
        (0, 0) if combined_tensor is None else (combined_tensor.data_ptr(), combined_tensor.nbytes)
    )
    return all(
        each is not None and each.is_contiguous() and 0 <= each.data_ptr() - start < size
        for each in list_of_tensor
    )
