"""Rows for the inference ops of a mixture of experts."""

from functools import partial

import inference_formulas as formulas
import torch
import torch_npu
from fused_rows import FLOATS, int8, normal, scales, without_gradients


def gating(x, bias):
    options = {"k_group": 2, "group_count": 4, "group_select_mode": 1, "norm_type": 1}
    return torch_npu.npu_moe_gating_top_k(x, 3, bias=bias, routed_scaling_factor=2.5, **options)


def gating_formula(x, bias):
    steered = [row.where(formulas.in_best_groups(row, 4, 2, 2), -9) for row in x.sigmoid() + bias]
    experts = torch.tensor([formulas.best(row, 3) for row in steered])
    weights = x.sigmoid().gather(1, experts)
    return 2.5 * weights / weights.sum(1, keepdim=True), experts, x.sigmoid()


def softmax_gating_formula(x, finished):
    experts = torch.tensor([formulas.best(row, 2) for row in x])
    rows = torch.stack([torch.arange(len(x)), torch.arange(len(x)) + len(x)], 1)
    return x.softmax(1).gather(1, experts), experts.masked_fill(finished[:, None], 8), rows


def group_topk(x):
    torch_npu._npu_group_topk(x, k=2, group_num=4, n=2)
    return x


def expert_arguments(n, weight=(8, 8)):
    """Three experts, of which the second gets no token."""
    return [int8(3, *weight), scales(3, weight[-1]) / 8, torch.tensor([n // 2, n // 2, n])]


def by_expert(x, weight, scale, ends):
    experts = (torch.arange(len(x)).unsqueeze(1) >= ends).sum(1)
    return torch.einsum("mk,mkn->mn", x.double(), weight[experts].double()) * scale[experts]


def swiglu_row(op):
    """Each expert's weight is one NZ tile."""

    def formula(x, token_scale, tiles, *others):
        gate, up = (by_expert(x, tiles[:, 0, 0], *others) * token_scale.unsqueeze(1)).chunk(2, 1)
        return formulas.dynamic_quant(gate * gate.sigmoid() * up)

    return without_gradients(
        op,
        formula,
        lambda n: [int8(n, 16), scales(n), *expert_arguments(n, (1, 1, 16, 32))],
        (torch.float16,),
        slack=1,
    )


def quantizing_formula(x, weight, *others):
    rounded, scale = formulas.dynamic_quant(x)
    return by_expert(rounded, weight.mT, *others) * scale.unsqueeze(1)


def whole_numbers(n):
    """Rows whose largest magnitude is 127, so that quantizing them meets no tie."""
    return torch.cat([torch.full((n, 1), 127), int8(n, 7) // 2], 1).double() / 64


def clipped_swiglu_formula(x):
    gate, up = x[:, ::2].clamp(max=0.5), x[:, 1::2].clamp(-0.5, 0.5)
    return gate * (1.702 * gate).sigmoid() * (up + 1)


CASES = {
    "moe_gating_top_k": without_gradients(
        gating, gating_formula, lambda n: [normal(n, 16), normal(16) / 4], FLOATS
    ),
    "moe_gating_top_k_softmax": without_gradients(
        partial(torch_npu.npu_moe_gating_top_k_softmax, k=2),
        softmax_gating_formula,
        lambda n: [normal(n, 8), torch.arange(n) == 2],
        FLOATS,
    ),
    "_npu_group_topk": without_gradients(
        group_topk,
        lambda x: torch.stack([row * formulas.in_best_groups(row, 4, 2, 2) for row in x]),
        lambda n: [normal(n, 12)],
    ),
    "clipped_swiglu": without_gradients(
        partial(torch_npu.npu_clipped_swiglu, limit=0.5),
        clipped_swiglu_formula,
        lambda n: [normal(n, 8)],
        FLOATS,
    ),
    "clipped_swiglu in halves and groups": without_gradients(
        lambda x, counts: torch_npu.npu_clipped_swiglu(
            x, group_index=counts, limit=0.5, interleaved=False
        ),
        lambda x, _: (
            clipped_swiglu_formula(x[:, [0, 2, 1, 3]]) * (torch.arange(len(x)) < 5).unsqueeze(1)
        ),
        lambda n: [normal(n, 4), torch.tensor([2, 3])],
    ),
    "grouped_matmul_swiglu_quant": swiglu_row(
        lambda x, tokens, weight, scale, ends: torch_npu.npu_grouped_matmul_swiglu_quant(
            x, weight, ends, scale, tokens
        )[:2]
    ),
    "grouped_matmul_swiglu_quant_v2": swiglu_row(
        lambda x, tokens, weight, scale, ends: torch_npu.npu_grouped_matmul_swiglu_quant_v2(
            x, [weight], [scale], tokens, ends
        )
    ),
    "quant_grouped_matmul_dequant": without_gradients(
        torch_npu.npu_quant_grouped_matmul_dequant,
        quantizing_formula,
        lambda n: [whole_numbers(n), *expert_arguments(n)],
        (torch.float16,),
    ),
}
