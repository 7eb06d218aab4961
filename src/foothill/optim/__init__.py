"""What becomes `torch_npu.optim`."""

from foothill.optim.fused_adamw import NpuFusedAdamW

__all__ = ["NpuFusedAdamW"]
