"""The copies between cards behind `nn.DataParallel`, which PyTorch has for CUDA alone."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

import torch
from torch import Tensor

Streams = Sequence[torch.Stream | None] | None


def _device(index: int | None) -> torch.device:
    return torch.device("npu" if index is None else "cpu" if index == -1 else f"npu:{index}")


def broadcast(tensor: Tensor, devices: Sequence[int]) -> list[Tensor]:
    """A copy of the tensor on each card."""
    return [tensor.to(_device(index)) for index in devices]


def broadcast_out(tensor: Tensor, out: Sequence[Tensor]) -> list[Tensor]:
    """Copies the tensor into each of `out`."""
    if wrong := [each.shape for each in out if each.shape != tensor.shape]:
        raise RuntimeError(f"Expected every output to have shape {tensor.shape}, got {wrong[0]}")
    return [each.copy_(tensor) for each in out]


def broadcast_coalesced(
    tensors: Sequence[Tensor], devices: Sequence[int], buffer_size: int
) -> list[list[Tensor]]:
    """For each card, a copy of every tensor. `buffer_size` has no effect."""
    return [[tensor.to(_device(index)) for tensor in tensors] for index in devices]


def scatter(
    tensor: Tensor,
    devices: Sequence[int],
    chunk_sizes: Sequence[int] | None,
    dim: int,
    streams: Streams,
) -> list[Tensor]:
    """Splits the tensor along `dim`, and copies one chunk to each card, on its stream if given."""
    if chunk_sizes is not None and len(chunk_sizes) != len(devices):
        raise RuntimeError(f"Expected {len(devices)} chunk sizes, but got {len(chunk_sizes)}")
    chunks = (
        tensor.split(list(chunk_sizes), dim) if chunk_sizes else tensor.chunk(len(devices), dim)
    )
    copies = []
    for position, chunk in enumerate(chunks):
        with (streams and streams[position]) or contextlib.nullcontext():
            copies.append(chunk.to(_device(devices[position])))
    return copies


def scatter_out(tensor: Tensor, out: Sequence[Tensor], dim: int, streams: Streams) -> list[Tensor]:
    """Splits the tensor along `dim` into the tensors of `out`."""
    chunks = tensor.split([each.size(dim) for each in out], dim)
    for position, chunk in enumerate(chunks):
        with (streams and streams[position]) or contextlib.nullcontext():
            out[position].copy_(chunk)
    return list(out)


def gather(tensors: Sequence[Tensor], dim: int, destination_index: int | None) -> Tensor:
    """Joins the tensors along `dim`, on one card, or on the CPU for an index of -1."""
    return torch.cat([tensor.to(_device(destination_index)) for tensor in tensors], dim)


def gather_out(tensors: Sequence[Tensor], out: Tensor, dim: int) -> Tensor:
    """Joins the tensors along `dim`, into `out`."""
    return torch.cat([tensor.to(out.device) for tensor in tensors], dim, out=out)


PRIMITIVES = (
    broadcast,
    broadcast_out,
    broadcast_coalesced,
    scatter,
    scatter_out,
    gather,
    gather_out,
)
