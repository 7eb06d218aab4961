"""The vendor's fused ops, by the names that `torch_npu` gives them. They are defined in C++."""

from __future__ import annotations

import enum
from typing import Any

import torch

__all__ = [
    "Format",
    "fast_gelu",
    "get_npu_format",
    "npu_add_rms_norm",
    "npu_apply_adam",
    "npu_apply_adam_w",
    "npu_cross_entropy_loss",
    "npu_cross_entropy_loss_backward",
    "npu_fast_gelu",
    "npu_fast_gelu_backward",
    "npu_format_cast",
    "npu_format_cast_",
    "npu_fusion_attention",
    "npu_fusion_attention_grad",
    "npu_geglu",
    "npu_geglu_grad",
    "npu_gelu",
    "npu_gelu_backward",
    "npu_grouped_matmul",
    "npu_moe_init_routing_v2",
    "npu_moe_token_permute",
    "npu_moe_token_permute_grad_v2",
    "npu_moe_token_unpermute",
    "npu_moe_token_unpermute_grad",
    "npu_rms_norm",
    "npu_rms_norm_backward",
    "npu_rotary_mul",
    "npu_rotary_mul_backward",
    "npu_sign_bits_pack",
    "npu_sign_bits_unpack",
    "npu_swiglu",
    "npu_swiglu_backward",
]

_ops = torch.ops.npu
_State = tuple[torch.Tensor, torch.Tensor, torch.Tensor]


class Format(enum.IntEnum):
    """How a card lays out a storage."""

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


fast_gelu = _ops.fast_gelu
npu_add_rms_norm = _ops.npu_add_rms_norm
npu_cross_entropy_loss = _ops.npu_cross_entropy_loss
npu_cross_entropy_loss_backward = _ops.npu_cross_entropy_loss_backward
npu_fast_gelu = _ops.npu_fast_gelu
npu_fast_gelu_backward = _ops.npu_fast_gelu_backward
npu_format_cast_ = _ops.npu_format_cast_
npu_fusion_attention = _ops.npu_fusion_attention
npu_fusion_attention_grad = _ops.npu_fusion_attention_grad
npu_geglu = _ops.npu_geglu
npu_geglu_grad = _ops.npu_geglu_grad
npu_gelu = _ops.npu_gelu
npu_gelu_backward = _ops.npu_gelu_backward
npu_grouped_matmul = _ops.npu_grouped_matmul
npu_moe_init_routing_v2 = _ops.npu_moe_init_routing_v2
npu_moe_token_permute = _ops.npu_moe_token_permute
npu_moe_token_permute_grad_v2 = _ops.npu_moe_token_permute_grad_v2
npu_moe_token_unpermute = _ops.npu_moe_token_unpermute
npu_moe_token_unpermute_grad = _ops.npu_moe_token_unpermute_grad
npu_rms_norm = _ops.npu_rms_norm
npu_rms_norm_backward = _ops.npu_rms_norm_backward
npu_rotary_mul = _ops.npu_rotary_mul
npu_rotary_mul_backward = _ops.npu_rotary_mul_backward
npu_sign_bits_pack = _ops.npu_sign_bits_pack
npu_sign_bits_unpack = _ops.npu_sign_bits_unpack
npu_swiglu = _ops.npu_swiglu
npu_swiglu_backward = _ops.npu_swiglu_backward
