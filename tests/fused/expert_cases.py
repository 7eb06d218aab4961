"""Rows for the inference ops of a mixture of experts."""

from functools import partial

import inference_formulas as formulas
import torch
import torch_npu
from fused_rows import FLOATS, normal, without_gradients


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
}
