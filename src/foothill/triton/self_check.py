"""A short check of an untested Triton, through the parts of it that the interpreter relies on."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl

from foothill.triton import calls


@triton.jit
def _sample() -> Any:
    count = tl.arange(0, 12)
    thirds = (count.to(tl.float32) / 3).to(tl.bfloat16)
    square = tl.reshape(thirds, (3, 4))
    return (
        thirds + thirds,
        tl.dot(square, tl.trans(square)),
        tl.sum(square.to(tl.float32), axis=1),
        tl.argmax(count % 5, axis=0),
        tl.cumsum((count - 5) // 2, axis=0),
        tl.where((count[:, None] > 3) & (count[None, :] < 2), 1, 0),
        tl.broadcast_to(tl.full((1, 2), 1.5, tl.bfloat16), (2, 2)).to(tl.int16, bitcast=True),
    )


def run() -> None:
    """Raises unless each result is PyTorch's. It uses neither the device nor its memory."""
    count = torch.arange(12, device="cpu")
    thirds = (count.float() / 3).bfloat16()
    square = thirds.reshape(3, 4).float()
    expected = (
        thirds + thirds,
        square @ square.T,
        square.sum(1),
        (count % 5).argmax().reshape(1),
        (count - 5).div(2, rounding_mode="trunc").cumsum(0),
        (count[:, None] > 3) & (count[None, :] < 2),
        thirds.new_full((2, 2), 1.5).view(torch.int16),
    )
    for result, wanted in zip(calls.runnable(_sample)(), expected, strict=True):
        np.testing.assert_allclose(result.data.astype(np.float64), wanted.double().numpy(), 1e-6)
