"""Adds two bfloat16 vectors with a Triton kernel. With --overrun, it reads past their end."""

import sys

import torch
import triton
import triton.language as tl


@triton.jit
def add(out, x, y, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < n
    tl.store(out + at, tl.load(x + at, inside) + tl.load(y + at, inside), inside)


x, y = (torch.randn(1000, dtype=torch.bfloat16, device="npu") for _ in range(2))
out = torch.empty_like(x)
n = 1024 if "--overrun" in sys.argv else 1000
add[(triton.cdiv(n, 96),)](out, x, y, n, BLOCK=96)
print("equal to PyTorch's sum:", torch.equal(out, x + y))
