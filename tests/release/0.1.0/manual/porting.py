import foothill
import torch

wide = torch.eye(2, dtype=torch.float64, device="npu")
with foothill.allow(op="matmul"):
    assert (wide @ wide).dtype == torch.float64
