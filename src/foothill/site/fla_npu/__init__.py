"""A stand-in for the Ascend C kernels of flash-linear-attention."""

from foothill._base import stand_ins

stand_ins.yield_to_installed("fla_npu.ops.ascendc")
