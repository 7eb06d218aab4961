"""Rows for sparse attention and for linear attention."""

from functools import partial

import inference_formulas as formulas
import torch
import torch_npu
from fused_rows import int8, int32, normal, without_gradients

BLOCK, KEYS, PICKED = 16, [19, 17], 4
TABLE = [[2, 0], [1, 3]]
LAYOUTS = {"layout_query": "TND", "sparse_mode": 3}


def requests(n):
    """The cumulative lengths of the queries, those of the keys, and the block table."""
    return [int32([n // 2, n]), int32(KEYS), int32(TABLE)]


def visible_keys(cache, ends, lengths, table):
    """For each query, the keys up to its own."""
    for blocks, count, queries in zip(table, lengths, ends.diff(prepend=int32([0])), strict=True):
        for later in reversed(range(queries)):
            yield formulas.cached(cache, blocks, count - later)[:, 0]


def indexer(op, *tensors, **options):
    names = "actual_seq_lengths_query", "actual_seq_lengths_key", "block_table"
    options |= zip(names, tensors[-3:], strict=True)
    return op(*tensors[:-3], layout_key="PA_BSND", sparse_count=PICKED, **LAYOUTS, **options)


def indexer_formula(query, key, weights, *lengths):
    indices = torch.full((len(query), 1, PICKED), -1, dtype=torch.int32)
    values = torch.full(indices.shape, -torch.inf, dtype=torch.float64)
    for row, keys in enumerate(visible_keys(key, *lengths)):
        scores = weights[row] @ (query[row] @ keys.T).relu()
        best = formulas.best(scores, PICKED)
        indices[row, 0, : len(best)], values[row, 0, : len(best)] = int32(best), scores[best]
    return indices, values


def quant_indexer_formula(query, key, weights, query_scale, key_scale, *lengths):
    real = query * query_scale[..., None], key * key_scale[..., None]
    return indexer_formula(*real, weights, *lengths)[0]


def sparse_attention(query, latent, rope, scales, picked, ends, lengths, table):
    cache = torch.cat([latent, *(x.contiguous().view(torch.int8) for x in (rope, scales))], -1)
    return torch_npu.npu_kv_quant_sparse_flash_attention(
        query, cache, cache, picked, 0.25, 2, 2, attention_mode=2,
        actual_seq_lengths_query=ends, actual_seq_lengths_kv=lengths, block_table=table,
        layout_kv="PA_BSND", sparse_block_size=2, **LAYOUTS,
    )  # fmt: skip


def sparse_attention_formula(query, latent, rope, scales, picked, *lengths):
    cache = torch.cat([latent * scales.repeat_interleave(128, -1), rope], -1)
    results = []
    for row, keys in enumerate(visible_keys(cache, *lengths)):
        keys = keys[torch.isin(torch.arange(len(keys)) // 2, picked[row])]
        results.append((0.25 * query[row] @ keys.T).softmax(-1) @ keys[:, :512])
    return torch.stack(results)


def delta_arguments(n):
    keys = normal(2, n, 1, 4) / 2
    return [
        *keys,
        normal(n, 2, 3),
        normal(n, 2).sigmoid(),
        -torch.rand(n, 2),
        int32([n // 2, n - n // 2]),
    ]


def delta_steps(state, query, key, value, beta, g):
    """The output and the state after each token, by the rule in its matrix form."""
    for q, k, v, b, decay in zip(query, key, value, beta[..., None, None], g.exp(), strict=True):
        state = decay.view(-1, 1, 1) * state @ (torch.eye(4) - b * k.T @ k) + b * v[..., None] * k
        yield 0.5 * state @ q[0], state


def chunked(query, key, value, beta, g, lengths, states):
    return torch_npu.npu_chunk_gated_delta_rule(
        query,
        key,
        value,
        beta=beta,
        g=g,
        actual_seq_lengths=lengths,
        initial_state=states,
        scale=0.5,
    )


def chunked_formula(*tensors):
    *tokens, lengths, states = tensors
    parts = zip(states, *(each.split(lengths.tolist()) for each in tokens), strict=True)
    steps = [list(delta_steps(*part)) for part in parts]
    outputs = [output for request in steps for output, _ in request]
    return torch.stack(outputs), torch.stack([request[-1][1] for request in steps])


def recurrent(query, key, value, beta, g, lengths, states, places, accepted):
    output = torch_npu.npu_recurrent_gated_delta_rule(
        query, key, value, states, beta=beta, g=g, actual_seq_lengths=lengths, scale=0.5,
        ssm_state_indices=places, num_accepted_tokens=accepted,
    )  # fmt: skip
    return output, states


def recurrent_formula(*tensors):
    *tokens, lengths, states, places, accepted = tensors
    outputs, stored = [], states.clone()
    parts = (each.split(lengths.tolist()) for each in (places, *tokens))
    for count, own, *part in zip(accepted, *parts, strict=True):
        steps = delta_steps(states[own[count - 1]], *part)
        for place, (output, state) in zip(own, steps, strict=True):
            outputs.append(output)
            stored[place] = state
    return torch.stack(outputs), stored


CASES = {
    "lightning_indexer": without_gradients(
        partial(indexer, torch_npu.npu_lightning_indexer, return_value=True),
        indexer_formula,
        lambda n: [normal(n, 3, 128), normal(4, BLOCK, 1, 128), normal(n, 3), *requests(n)],
        refusal_of_no_tokens="query is empty",
    ),
    "quant_lightning_indexer": without_gradients(
        partial(
            indexer, torch_npu.npu_quant_lightning_indexer, query_quant_mode=0, key_quant_mode=0
        ),
        quant_indexer_formula,
        lambda n: [
            int8(n, 3, 128),
            int8(4, BLOCK, 1, 128),
            normal(n, 3),
            normal(n, 3).abs(),
            normal(4, BLOCK, 1).abs(),
            *requests(n),
        ],
        (torch.float16,),
        refusal_of_no_tokens="query is empty",
    ),
    "kv_quant_sparse_flash_attention": without_gradients(
        sparse_attention,
        sparse_attention_formula,
        lambda n: [
            normal(n, 2, 576) / 4,
            int8(4, BLOCK, 1, 512),
            normal(4, BLOCK, 1, 64),
            2.0 ** torch.randint(-8, -5, (4, BLOCK, 1, 4)),
            int32([8, 0, -1]).repeat(n, 1, 1),
            *requests(n),
        ],
        refusal_of_no_tokens="query is empty",
    ),
    "chunk_gated_delta_rule": without_gradients(
        chunked,
        chunked_formula,
        lambda n: [*delta_arguments(n), normal(2, 2, 3, 4)],
        (torch.bfloat16,),
    ),
    "recurrent_gated_delta_rule": without_gradients(
        recurrent,
        recurrent_formula,
        lambda n: [
            *delta_arguments(n),
            normal(16, 2, 3, 4),
            torch.randperm(16)[:n].int(),
            int32([2, 1]),
        ],
        (torch.bfloat16,),
    ),
}
