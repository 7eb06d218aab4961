"""Blocks of the caching allocator by their addresses, for libraries that have no tensors."""

from __future__ import annotations

import torch

from foothill.npu import streams
from foothill.npu.devices import Device, _existing_index

_blocks: dict[int, torch.UntypedStorage] = {}


def caching_allocator_alloc(
    size: int, device: Device = None, stream: torch.Stream | int | None = None
) -> int:
    """Allocates `size` bytes for a stream, by default the current one, and returns the address.

    As a number, `stream` is the `npu_stream` of the card's current or default stream.
    """
    card = _existing_index(device)
    if isinstance(stream, int):
        known = streams.current_stream(card), streams.default_stream(card)
        if (found := next((each for each in known if each.npu_stream == stream), None)) is None:
            raise NotImplementedError(
                f"foothill cannot find a stream of npu:{card} by the handle {stream:#x}. Pass the "
                "Stream itself."
            )
        stream = found
    elif not isinstance(stream, torch.Stream | None):
        raise TypeError(f"stream must be a torch.npu.Stream or an int, but got {stream!r}")
    with streams.stream(stream):
        block = torch.empty(size, dtype=torch.uint8, device=f"npu:{card}").untyped_storage()
    _blocks[block.data_ptr()] = block
    return block.data_ptr()


def caching_allocator_delete(mem_ptr: int) -> None:
    """Frees what `caching_allocator_alloc` returned."""
    if _blocks.pop(mem_ptr, None) is None and mem_ptr != 0:
        raise RuntimeError(f"invalid device pointer: {mem_ptr:#x}")
