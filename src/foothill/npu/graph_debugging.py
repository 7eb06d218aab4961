"""Printing and saving a tensor from inside a captured graph, in each replay.

Source: Ascend/pytorch, torch_npu/npu/graphs.py.
"""

from __future__ import annotations

import collections
import functools
import itertools
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import torch

from foothill.npu import streams

_numbers: collections.defaultdict[Path, itertools.count[int]] = collections.defaultdict(
    itertools.count
)


def _when_reached(
    tensors: Sequence[torch.Tensor], use: Callable[[list[torch.Tensor]], object]
) -> None:
    """Calls `use` with copies on the host, when the current stream gets here."""
    copies = [torch.empty(each.shape, dtype=each.dtype, pin_memory=True) for each in tensors]
    for copy, tensor in zip(copies, tensors, strict=True):
        copy.copy_(tensor.detach(), non_blocking=True)
    streams._launch_host_func(streams.current_stream(tensors[0].device), use, copies)


def print_npugraph_tensor(input: torch.Tensor, tensor_name: str | None = None) -> None:
    """Prints a tensor's values, shape and dtype."""
    label = f"{tensor_name}=" if tensor_name else ""
    details = f"shape={tuple(input.shape)}, dtype={input.dtype}"
    _when_reached([input], lambda copies: print(f"{label}{copies[0]}, {details}"))


def save_npugraph_tensor(
    input: torch.Tensor | Sequence[torch.Tensor],
    save_path: str | None = None,
    overwrite: bool = False,
) -> None:
    """Saves a tensor, or a list of them. The file's name gets the card, and a running number."""
    is_one = isinstance(input, torch.Tensor)
    tensors = [input] if isinstance(input, torch.Tensor) else list(input)
    path = Path(save_path or time.strftime("tensor_%Y%m%d_%H%M%S.pt")).resolve()
    path = path.with_stem(f"{path.stem}_device_{tensors[0].device.index}")

    def save(copies: list[torch.Tensor]) -> None:
        file = path if overwrite else path.with_stem(f"{path.stem}_{next(_numbers[path])}")
        values = [each.clone() for each in copies]
        torch.save(values[0] if is_one else values, file)

    _when_reached(tensors, save)


@functools.cache  # The ops last as long as the library does.
def define_ops() -> torch.library.Library:
    """Makes the two functions ops of `torch.ops.npu`."""
    library = torch.library.Library("npu", "FRAGMENT")
    printing = "*, str? tensor_name=None) -> ()"
    saving = "*, str? save_path=None, bool overwrite=False) -> ()"
    for schema, function in {
        f"print_npugraph_tensor(Tensor input, {printing}": print_npugraph_tensor,
        f"save_npugraph_tensor(Tensor input, {saving}": save_npugraph_tensor,
        f"save_npugraph_tensor.tensor_list(Tensor[] input, {saving}": save_npugraph_tensor,
    }.items():
        library.define(schema)
        library.impl(schema.partition("(")[0], function, "PrivateUse1")
    return library
