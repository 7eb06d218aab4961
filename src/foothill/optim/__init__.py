"""What becomes `torch_npu.optim`."""

from foothill.optim.adam import (
    NpuFusedAdam,
    NpuFusedAdamP,
    NpuFusedAdamW,
    NpuFusedBertAdam,
    NpuFusedLamb,
)
from foothill.optim.base import NpuFusedOptimizerBase
from foothill.optim.rmsprop import NpuFusedAdadelta, NpuFusedRMSprop, NpuFusedRMSpropTF
from foothill.optim.sgd import NpuFusedSGD

__all__ = [
    "NpuFusedAdadelta",
    "NpuFusedAdam",
    "NpuFusedAdamP",
    "NpuFusedAdamW",
    "NpuFusedBertAdam",
    "NpuFusedLamb",
    "NpuFusedOptimizerBase",
    "NpuFusedRMSprop",
    "NpuFusedRMSpropTF",
    "NpuFusedSGD",
]
