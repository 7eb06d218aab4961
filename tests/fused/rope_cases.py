"""Rows for rotary embeddings, and for the steps before latent attention."""

from functools import partial

import inference_formulas as formulas
import torch
import torch_npu
from fused_rows import FLOATS, normal, without_gradients

HEAD, LATENT, ROPE, BLOCK = 64, 512, 64, 4


def tables(*shape):
    """Cosines and sines, each twice."""
    angles = normal(*shape, ROPE // 2)
    return [torch.cat([each, each], -1) for each in (angles.cos(), angles.sin())]


def by_position_formula(positions, query, key, table, neighbours=False, owner=None):
    """`owner` says for each angle which row of `positions` it comes from."""
    angles = torch.complex(*table.chunk(2, -1))[positions]
    if owner is not None:
        angles = torch.stack([angles[row, :, place] for place, row in enumerate(owner)], -1)
    return [
        formulas.turned(x.unflatten(1, (-1, HEAD)), angles.unsqueeze(1), neighbours).flatten(1)
        for x in (query, key)
    ]


def by_position_row(op, rows=(), width=32, **formula_options):
    return without_gradients(
        op,
        partial(by_position_formula, **formula_options),
        lambda n: [
            torch.randint(9, (*rows, n)),
            normal(n, 2 * HEAD),
            normal(n, HEAD),
            normal(9, width),
        ],
        FLOATS,
    )


def mrope(**options):
    return lambda *tensors: torch_npu.npu_mrope(*tensors, HEAD, **options)


def rotary_embedding(positions, query, key, table):
    torch_npu._npu_rotary_embedding(positions, query, key, HEAD, table, False)
    return query, key


def latent_cache_row(mode):
    def laid_out(cache):
        if mode == "PA_NZ":
            return formulas.to_nz(cache).view(cache.shape)
        return cache

    def formula(kv, gamma, cos, sin, slots, *caches):
        normed = formulas.rms_norm(kv[..., :LATENT], gamma, 1e-5)
        parts = formulas.interleave_rope(kv[..., LATENT:], cos, sin), normed
        changes = [
            laid_out(formulas.stored(torch.full_like(cache, torch.nan), part[:, 0], slots))
            for cache, part in zip(caches, parts, strict=True)
        ]
        pairs = zip(caches, changes, strict=True)
        return *(cache.where(change.isnan(), change) for cache, change in pairs), *parts

    return without_gradients(
        partial(torch_npu.npu_kv_rmsnorm_rope_cache, cache_mode=mode, is_output_kv=True),
        formula,
        lambda n: [
            normal(n, 1, 1, LATENT + ROPE),
            normal(LATENT),
            *tables(n, 1, 1),
            torch.randperm(4 * BLOCK)[:n].masked_fill(torch.arange(n) == 1, -1),
            normal(4, BLOCK, 1, ROPE),
            normal(4, BLOCK, 1, LATENT),
        ],
    )


def prolog_arguments(n):
    """Tokens of width 8, a query of rank 6 with 2 heads of 3, and a latent key of width 16."""
    weights = [
        normal(8, 6),
        normal(6, 2 * (3 + ROPE)) / 4,
        normal(2, 3, 16),
        normal(8, 16 + ROPE) / 4,
    ]
    cos, sin = tables(n)
    caches = normal(4, BLOCK, 1, 16), normal(4, BLOCK, 1, ROPE)
    return [
        normal(n, 8),
        *weights,
        normal(6),
        normal(16),
        sin,
        cos,
        torch.randperm(4 * BLOCK)[:n],
        *caches,
    ]


def prolog_formula(x, down, up, absorb, to_key, query_gamma, key_gamma, sin, cos, slots, *caches):
    heads = (formulas.rms_norm(x @ down, query_gamma, 1e-5) @ up).unflatten(1, (2, -1))
    latent, rope = (x @ to_key).unsqueeze(1).split([16, ROPE], -1)
    angles = cos.unsqueeze(1), sin.unsqueeze(1)
    return (
        torch.einsum("tnd,ndc->tnc", heads[..., :3], absorb),
        formulas.interleave_rope(heads[..., 3:], *angles),
        formulas.stored(caches[0], formulas.rms_norm(latent, key_gamma, 1e-5), slots),
        formulas.stored(caches[1], formulas.interleave_rope(rope, *angles), slots),
    )


def prolog_v3(*tensors):
    *others, slots, kv_cache, kr_cache = tensors
    results = torch_npu.npu_mla_prolog_v3(*others, kv_cache, kr_cache, cache_index=slots)
    return *results[:2], kv_cache, kr_cache


CASES = {
    "mrope": by_position_row(mrope(mrope_section=[0, 0, 0])),
    "mrope in sections": by_position_row(
        mrope(mrope_section=[4, 6, 6], rotary_mode="interleave"),
        rows=[3],
        neighbours=True,
        owner=[0] * 4 + [1] * 6 + [2] * 6,
    ),
    "mrope in turns": by_position_row(
        mrope(mrope_section=[8, 4, 4], cache_mode="interleave"),
        rows=[3],
        owner=[0, 1, 2] * 4 + [0] * 4,
    ),
    "_npu_rotary_embedding": by_position_row(rotary_embedding, width=HEAD, neighbours=True),
    "apply_rotary_pos_emb": without_gradients(
        torch_npu.npu_apply_rotary_pos_emb,
        lambda q, k, cos, sin: [
            formulas.turned(x, torch.complex(cos, sin)[..., :32]) for x in (q, k)
        ],
        lambda n: [normal(1, n, 2, HEAD), normal(1, n, 1, HEAD), *tables(1, n, 1)],
        FLOATS,
    ),
    "interleave_rope": without_gradients(
        torch_npu.npu_interleave_rope,
        formulas.interleave_rope,
        lambda n: [normal(n, 2, 1, ROPE), *tables(n, 1, 1)],
    ),
    "kv_rmsnorm_rope_cache": latent_cache_row("PA"),
    "mla_prolog_v2": without_gradients(
        lambda *tensors: torch_npu.npu_mla_prolog_v2(*tensors)[:4],
        prolog_formula,
        prolog_arguments,
        (torch.bfloat16,),
    ),
    "mla_prolog_v3": without_gradients(
        prolog_v3, prolog_formula, prolog_arguments, (torch.bfloat16,)
    ),
}
