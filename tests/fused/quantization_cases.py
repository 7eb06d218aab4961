"""Rows for quantization, and for the matrix products of inference."""

import inference_formulas as formulas
import torch
import torch_npu
from fused_rows import FLOATS, normal, without_gradients


def scales(*shape):
    """Positive float32, which keeps its dtype in every test."""
    return torch.rand(shape) / 16 + 1 / 64


def matmul_add(x, weight, total):
    torch_npu._npu_matmul_add_fp32(x, weight, total)
    return total


def norm_quant_formula(x1, x2, gamma, scale, zero, beta, other_scale):
    normed = formulas.rms_norm(x1 + x2, gamma) + beta
    return formulas.to_int8(normed / scale + zero), formulas.to_int8(normed / other_scale), x1 + x2


def norm_dynamic_quant(x1, x2, gamma, smooth1, smooth2, beta):
    return torch_npu.npu_add_rms_norm_dynamic_quant(
        x1, x2, gamma, smooth_scale1=smooth1, smooth_scale2=smooth2, beta=beta
    )


def norm_dynamic_quant_formula(x1, x2, gamma, smooth1, smooth2, beta):
    normed = formulas.rms_norm(x1 + x2, gamma) + beta
    (y1, scale1), (y2, scale2) = (formulas.dynamic_quant(normed * s) for s in (smooth1, smooth2))
    return y1, y2, x1 + x2, scale1, scale2


CASES = {
    "_npu_matmul_add_fp32": without_gradients(
        matmul_add,
        lambda x, weight, total: total + x.T @ weight,
        lambda n: [normal(n, 4), normal(n, 5), torch.randn(4, 5)],
        result_dtype=torch.float32,
    ),
    "quantize": without_gradients(
        lambda x, scale, zero: torch_npu.npu_quantize(x, scale, zero, torch.qint8, 1),
        lambda x, scale, zero: formulas.to_int8(x / scale[:, None] + zero[:, None]),
        lambda n: [normal(n, 4, 3), scales(4), torch.randint(-99, 99, (4,), dtype=torch.int32)],
        FLOATS,
        slack=1,
    ),
    "dynamic_quant": without_gradients(
        lambda x, smooth: torch_npu.npu_dynamic_quant(x, smooth_scales=smooth),
        lambda x, smooth: formulas.dynamic_quant(x * smooth),
        lambda n: [normal(n, 2, 8), normal(8)],
        slack=1,
    ),
    "dynamic_quant by expert": without_gradients(
        lambda x, smooth, ends: torch_npu.npu_dynamic_quant(
            x, smooth_scales=smooth, group_index=ends
        ),
        lambda x, smooth, _: formulas.dynamic_quant(
            torch.cat([x[:2] * smooth[0], x[2:] * smooth[2]])
        ),
        lambda n: [normal(n, 8), normal(3, 8), torch.tensor([2, 2, n], dtype=torch.int32)],
        slack=1,
    ),
    "add_rms_norm_quant": without_gradients(
        torch_npu.npu_add_rms_norm_quant,
        norm_quant_formula,
        lambda n: [
            *normal(2, n, 8),
            normal(8),
            scales(8),
            torch.arange(8).int(),
            normal(8),
            scales(8),
        ],
        slack=1,
    ),
    "add_rms_norm_dynamic_quant": without_gradients(
        norm_dynamic_quant,
        norm_dynamic_quant_formula,
        lambda n: [*normal(2, n, 8), *normal(4, 8)],
        slack=1,
    ),
}
