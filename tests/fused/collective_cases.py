"""Rows for the inference ops with a collective, in a group of one rank.

tests/distributed/test_hccl_fused_ops.py has them on several.
"""

from functools import partial

import torch
import torch_npu
from fused_rows import HCOM, normal, without_gradients

EXPERTS = 4
# The least that a card takes: the inner axis of a product, and the width of a token.
INNER = 256
HIDDEN = 32


def operands(n):
    return [normal(n, INNER) / 8, normal(INNER, 4)]


def choices(n):
    return torch.rand(n, EXPERTS).argsort(1)[:, :2].int()


def dispatch(op, x, ids):
    rows, _, _, counts, *_ = op(x, ids, HCOM, 1, 0, EXPERTS)
    return rows, counts


def dispatch_formula(x, ids):
    picks = [(ids == expert).any(1) for expert in range(EXPERTS)]
    return torch.cat([x[pick] for pick in picks]), torch.stack(picks).sum(1)


def combine(op, rows, ids, weights):
    bookkeeping = ids.new_zeros(EXPERTS)
    return op(rows, ids, bookkeeping, bookkeeping, weights, HCOM, 1, 0, EXPERTS)


def combine_formula(rows, ids, weights):
    result, unread = rows.new_zeros(len(ids), rows.size(1)), iter(rows)
    for expert in range(EXPERTS):
        for token, place in (ids == expert).nonzero():
            result[token] += weights[token, place] * next(unread)
    return result


CASES = {
    "mm_reduce_scatter_base": without_gradients(
        lambda x, weight: torch_npu.npu_mm_reduce_scatter_base(x, weight, HCOM, 1),
        torch.mm,
        operands,
    ),
    "all_gather_base_mm": without_gradients(
        lambda x, weight: torch_npu.npu_all_gather_base_mm(x, weight, HCOM, 1),
        lambda x, weight: (x @ weight, x),
        operands,
    ),
}
for version in ("", "_v2"):
    CASES[f"moe_distribute_dispatch{version}"] = without_gradients(
        partial(dispatch, getattr(torch_npu, f"npu_moe_distribute_dispatch{version}")),
        dispatch_formula,
        lambda n: [normal(n, HIDDEN), choices(n)],
        refusal_of_no_tokens="batchsize is invalid",
    )
    CASES[f"moe_distribute_combine{version}"] = without_gradients(
        partial(combine, getattr(torch_npu, f"npu_moe_distribute_combine{version}")),
        combine_formula,
        lambda n: [normal(2 * n, HIDDEN), choices(n), torch.rand(n, 2)],
        refusal_of_no_tokens="batchsize is invalid",
    )
