"""Whether a computation has overflowed. Source: Ascend/pytorch, torch_npu/npu/utils.py."""

from __future__ import annotations

import math
import warnings

import torch

from foothill import _C
from foothill.npu.lifecycle import init


def is_support_inf_nan() -> bool:
    """Whether an overflow gives inf or NaN. The 910A, 310P and 310B saturate instead."""
    init()
    return not _C.saturates()


def npu_check_overflow(grad: float | torch.Tensor) -> bool:
    """Whether a number, or the sum of a tensor, is inf or NaN.

    A chip that saturates reads and clears its flag instead.
    """
    if not is_support_inf_nan():
        overflowed = get_npu_overflow_flag()
        clear_npu_overflow_flag()
        return overflowed
    if not isinstance(grad, float | torch.Tensor):
        raise RuntimeError(f"Unsupported type: {type(grad).__name__}. Pass a float or a tensor.")
    return not math.isfinite(grad if isinstance(grad, float) else grad.float().sum().item())


def get_npu_overflow_flag() -> bool:
    """Whether an op has overflowed since the flag was cleared. Only chips that saturate have it."""
    if not is_support_inf_nan():
        return _C.has_overflowed()
    raise RuntimeError(
        "Unsupported api when soc_version >= Ascend910B1, please use npu_check_overflow"
    )


def clear_npu_overflow_flag() -> None:
    """Clears that flag. On a chip that has inf and NaN, it only warns."""
    if not is_support_inf_nan():
        _C.clear_overflow()
        return
    warnings.warn(
        "When soc_version >= Ascend910B1, clear_npu_overflow_flag is useless. Please remove it.",
        stacklevel=2,
    )
