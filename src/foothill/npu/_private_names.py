"""Functions of the vendor's `torch_npu._C` that generated code and tests call, made in Python."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from foothill import _C
from foothill.npu import devices, external_streams, streams, tuning


def _empty_strided_npu(
    sizes: Sequence[int], strides: Sequence[int], dtype: torch.dtype
) -> torch.Tensor:
    return torch.empty_strided(sizes, strides, dtype=dtype, device="npu")


def _raw_stream(device: int) -> int:
    return streams.current_stream(device).npu_stream


def add() -> None:
    """Puts them where the vendor has them."""
    vars(_C).update(
        _empty_strided_npu=_empty_strided_npu,
        _npu_getCurrentRawStream=_raw_stream,
        _npu_getCurrentRawStreamNoWait=_raw_stream,
        _npu_getOption=tuning._npu_getOption,
        _npurt=external_streams._Runtime,
    )
    vars(devices)["StreamContext"] = streams.StreamContext  # `devices` is `torch.npu.utils`.
