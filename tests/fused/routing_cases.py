"""Rows for the ops that route tokens by a map, with their formulas in plain loops."""

from functools import partial

import torch
import torch_npu
from fused_rows import Case, normal

EXPERTS = 4
CAPACITY = 2


def routing_map(tokens, choices):
    chosen = torch.rand(tokens, EXPERTS).argsort(1)[:, :choices]
    return torch.zeros(tokens, EXPERTS, dtype=torch.bool).scatter_(1, chosen, True)


def rows_of(marked, is_padded):
    """The token and the expert of each permuted row, as two tensors."""
    rows = []
    for expert in range(EXPERTS):
        own = [token for token in range(len(marked)) if marked[token, expert]]
        others = [token for token in range(len(marked)) if token not in own]
        rows += [(token, expert) for token in ((own + others)[:CAPACITY] if is_padded else own)]
    return torch.tensor(rows, dtype=torch.long).view(-1, 2).unbind(1)


def sorted_indices(marked, is_padded):
    tokens, _ = rows_of(marked, is_padded)
    by_token = sorted(range(len(tokens)), key=lambda row: tokens[row])
    return (tokens if is_padded else torch.tensor(by_token)).int()


def permute(tokens, marked, probs=None, **options):
    return torch_npu.npu_moe_token_permute_with_routing_map(tokens, marked, probs=probs, **options)


def permuted(tokens, marked, probs=None, num_out_tokens=None, drop_and_pad=False):
    token, expert = rows_of(marked, drop_and_pad)
    weights = None if probs is None else probs[token, expert]
    return tokens[token], weights, sorted_indices(marked, drop_and_pad)


def permute_case(choices, with_probs, **options):
    def arguments(n):
        return [normal(n, 8), routing_map(n, choices), *[normal(n, EXPERTS)] * with_probs]

    differentiable = (0, 1) if with_probs else (0,)
    return Case(
        partial(permute, **options), partial(permuted, **options), arguments, differentiable
    )


def unpermute_case(op, is_padded=False, with_probs=True):
    def arguments(n):
        marked = routing_map(n, 2)
        indices = sorted_indices(marked, is_padded)
        return [normal(len(indices), 8), indices, marked, *[normal(n, EXPERTS)] * with_probs]

    def run(rows, indices, marked, probs=None):
        shape = [marked.size(0), rows.size(1)]
        return op(rows, indices, shape, probs=probs, routing_map=marked, drop_and_pad=is_padded)

    def formula(rows, indices, marked, probs=None):
        token, expert = rows_of(marked, is_padded)
        weights = rows.new_ones(len(rows)) if probs is None else probs[token, expert]
        restored = (torch.arange(len(marked))[:, None] == token).double() @ (
            rows * weights[:, None]
        )
        if op is torch_npu.npu_moe_token_unpermute_with_routing_map:
            return restored
        order = (
            sorted_indices(marked, False).long() if not is_padded else token.argsort(stable=True)
        )
        weights = None if probs is None else weights if is_padded else weights[order]
        return restored, order.int(), token[order].int(), weights

    return Case(run, formula, arguments)


UNPERMUTE = torch_npu._npu_moe_token_unpermute_with_routing_map
CASES = {
    "moe_token_permute_with_routing_map": permute_case(1, True),
    "moe_token_permute_with_routing_map of two choices": permute_case(2, True, num_out_tokens=13),
    "moe_token_permute_with_routing_map without probs": permute_case(2, False, num_out_tokens=12),
    "moe_token_permute_with_routing_map padded": permute_case(
        1, True, num_out_tokens=EXPERTS * CAPACITY, drop_and_pad=True
    ),
    "_npu_moe_token_unpermute_with_routing_map": unpermute_case(UNPERMUTE),
    "_npu_moe_token_unpermute_with_routing_map padded": unpermute_case(UNPERMUTE, is_padded=True),
    "_npu_moe_token_unpermute_with_routing_map without probs": unpermute_case(
        UNPERMUTE, with_probs=False
    ),
    "moe_token_unpermute_with_routing_map": unpermute_case(
        torch_npu.npu_moe_token_unpermute_with_routing_map
    ),
}
