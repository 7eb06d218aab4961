"""Whether a computation has overflowed. Source: Ascend/pytorch, torch_npu/npu/utils.py."""

from __future__ import annotations

import math
import warnings

import torch

from foothill.npu.lifecycle import init


def is_support_inf_nan() -> bool:
    """Whether an overflow gives inf or NaN. Here it does on every chip; older cards saturate."""
    init()
    return True


def npu_check_overflow(grad: float | torch.Tensor) -> bool:
    """Whether a number, or the sum of a tensor, is inf or NaN."""
    if not isinstance(grad, float | torch.Tensor):
        raise RuntimeError(f"Unsupported type: {type(grad).__name__}. Pass a float or a tensor.")
    return not math.isfinite(grad if isinstance(grad, float) else grad.float().sum().item())


def get_npu_overflow_flag() -> bool:
    """Raises, as on every card that has inf and NaN. Only those that saturate have the flag."""
    raise RuntimeError(
        "Unsupported api when soc_version >= Ascend910B1, please use npu_check_overflow"
    )


def clear_npu_overflow_flag() -> None:
    """Only warns, as on every card that has inf and NaN."""
    warnings.warn(
        "When soc_version >= Ascend910B1, clear_npu_overflow_flag is useless. Please remove it.",
        stacklevel=2,
    )
