"""The few ops whose Python function takes or gives something else than their schema says."""

from __future__ import annotations

import enum
from typing import Any

import torch

_ops = torch.ops.npu
_State = tuple[torch.Tensor, torch.Tensor, torch.Tensor]


class Format(enum.IntEnum):
    """How a card lays out a storage."""

    __module__ = "foothill.ops"  # Pickles name the public module.

    UNDEFINED = -1
    NCHW = 0
    NHWC = 1
    ND = 2
    NC1HWC0 = 3
    FRACTAL_Z = 4
    NC1HWC0_C04 = 12
    HWCN = 16
    NDHWC = 27
    FRACTAL_NZ = 29
    NCDHW = 30
    NDC1HWC0 = 32
    FRACTAL_Z_3D = 33
    NC = 35
    NCL = 47
    FRACTAL_NZ_C0_16 = 50
    FRACTAL_NZ_C0_32 = 51
    FRACTAL_NZ_C0_2 = 52
    FRACTAL_NZ_C0_4 = 53
    FRACTAL_NZ_C0_8 = 54

    def __str__(self) -> str:
        return self.name


def get_npu_format(tensor: torch.Tensor) -> Format:
    """The format that a tensor's storage is labelled with."""
    return Format(_ops.get_npu_format(tensor))


def npu_format_cast(
    self: torch.Tensor,
    acl_format: int | torch.Tensor,
    customize_dtype: int | torch.dtype | None = None,
    input_dtype: int | torch.dtype | None = None,
) -> torch.Tensor:
    """`self` in a format, or in the format of another tensor. Shape and values stay."""
    dtypes = {"customize_dtype": customize_dtype, "input_dtype": input_dtype}
    # The packet would take a tensor with one element for an int.
    overload = "Tensor" if isinstance(acl_format, torch.Tensor) else "default"
    result: torch.Tensor = getattr(_ops.npu_format_cast, overload)(self, acl_format, **dtypes)
    return result


def _state(out: _State | None) -> dict[str, torch.Tensor]:
    return {} if out is None else dict(zip(("var", "m", "v"), out, strict=True))


def npu_apply_adam(*args: Any, out: _State | None = None, **kwargs: Any) -> Any:
    """One step of Adam, in place on `out=(var, m, v)`."""
    return _ops.npu_apply_adam(*args, **kwargs, **_state(out))


def npu_apply_adam_w(*args: Any, out: _State | None = None, **kwargs: Any) -> Any:
    """One step of AdamW, in place on `out=(var, m, v)`."""
    return _ops.npu_apply_adam_w(*args, **kwargs, **_state(out))


def npu_bert_apply_adam(*args: Any, out: _State | None = None, **kwargs: Any) -> Any:
    """One step of BERT's Adam, in place on `out=(var, m, v)`."""
    return _ops.npu_bert_apply_adam(*args, **kwargs, **_state(out))
