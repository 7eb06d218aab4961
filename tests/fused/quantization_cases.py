"""Rows for quantization, and for the matrix products of inference."""

import inference_formulas as formulas
import torch
import torch_npu
from fused_rows import FLOATS, int8, normal, scales, without_gradients


def int4(*shape):
    return torch.randint(-8, 8, shape, dtype=torch.int32)


def quant_matmul(x, weight, scale, token_scale, bias):
    options = {"pertoken_scale": token_scale, "bias": bias, "output_dtype": torch.float16}
    return torch_npu.npu_quant_matmul(x, weight, scale, **options)


def packed_scale_formula(scale, offset):
    bits = scale.float().view(torch.int32).long()
    return bits // 2**13 * 2**13 + offset.round().long() % 512 * 2**37 + 2**46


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


def block_quant_formula(x):
    parts = [formulas.dynamic_quant(block) for block in x.split(128, 1)]
    return torch.cat([part[0] for part in parts], 1), torch.stack([part[1] for part in parts], 1)


def kronecker_formula(x, left, right):
    rows = x.flatten(1) @ torch.kron(left.T.contiguous(), right)
    scale = rows.abs().amax(1) * 0.9 / 7
    return formulas.pack_int4((rows / scale.unsqueeze(1)).round().clamp(-8, 7).view(x.shape)), scale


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
    "quant_matmul": without_gradients(
        quant_matmul,
        lambda x, w, scale, tokens, bias: (
            (x.double() @ w.double() + bias) * scale * tokens[:, None]
        ),
        lambda n: [int8(n, 8), int8(8, 5), scales(5), scales(n), int4(5) * 999],
        (torch.float16,),
        refusal_of_no_tokens="can not be empty",
    ),
    "weight_quant_batchmatmul": without_gradients(
        torch_npu.npu_weight_quant_batchmatmul,
        lambda x, weight, scale, offset: x @ ((weight + offset) * scale),
        lambda n: [normal(n, 8), int8(8, 5), normal(5) / 64, normal(5)],
        takes_strides=False,
        refusal_of_no_tokens="smaller than 1",
    ),
    "trans_quant_param": without_gradients(
        torch_npu.npu_trans_quant_param,
        packed_scale_formula,
        lambda n: [scales(n), torch.randn(n) * 20],
        (torch.float16,),
    ),
    "anti_quant": without_gradients(
        lambda x, scale, offset: torch_npu.npu_anti_quant(x, scale, offset=offset),
        lambda x, scale, offset: (formulas.unpack_int4(x) + offset) * scale,
        lambda n: [formulas.pack_int4(int4(n, 16)), scales(16), torch.randn(16)],
        (torch.float16,),
    ),
    "convert_weight_to_int4pack": without_gradients(
        torch_npu.npu_convert_weight_to_int4pack,
        formulas.pack_int4,
        lambda n: [int4(n, 16)],
        (torch.float16,),
        takes_strides=False,
    ),
    "transpose_batchmatmul": without_gradients(
        lambda x, weight: torch_npu.npu_transpose_batchmatmul(x, weight, perm_x1=(1, 0, 2)),
        lambda x, weight: torch.einsum("mbk,bkn->mbn", x, weight),
        lambda n: [normal(n, 3, 16), normal(3, 16, 16) / 4],
        FLOATS,
    ),
    "dynamic_block_quant": without_gradients(
        torch_npu.npu_dynamic_block_quant, block_quant_formula, lambda n: [normal(n, 130)], slack=1
    ),
    "kronecker_quant": without_gradients(
        lambda *tensors: torch_npu.npu_kronecker_quant(*tensors, 0.9),
        kronecker_formula,
        # Whole numbers, whose products are exact in float32.
        lambda n: [int4(n, 2, 8).double(), int4(2, 2).double(), int4(8, 8).double()],
    ),
}
