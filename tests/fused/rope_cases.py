"""Rows for rotary embeddings, and for the steps before latent attention."""

from functools import partial

import inference_formulas as formulas
import torch
import torch_npu
from fused_rows import FLOATS, Case, normal, without_gradients

HEAD, LATENT, ROPE, BLOCK = 64, 512, 64, 4
# The smallest hidden size, query rank, head width and block that the prolog's kernel takes.
HIDDEN, RANK, NOPE, PROLOG_BLOCK = 1024, 1536, 128, 16


def tables(*shape):
    """Cosines and sines, each twice."""
    angles = normal(*shape, ROPE // 2)
    return [torch.cat([each, each], -1) for each in (angles.cos(), angles.sin())]


def by_position_formula(positions, query, key, table, neighbours=False, owner=None, head=HEAD):
    """`owner` says for each angle which row of `positions` it comes from."""
    angles = torch.complex(*table.chunk(2, -1))[positions]
    if owner is not None:
        angles = torch.stack([angles[row, :, place] for place, row in enumerate(owner)], -1)
    return [
        formulas.turned(x.unflatten(1, (-1, head)), angles.unsqueeze(1), neighbours).flatten(1)
        for x in (query, key)
    ]


def by_position_row(op, rows=(), width=32, head=HEAD, **formula_options):
    return without_gradients(
        op,
        partial(by_position_formula, head=head, **formula_options),
        lambda n: [
            torch.randint(9, (*rows, n)),
            normal(n, 2 * head),
            normal(n, head),
            normal(9, width),
        ],
        FLOATS,
    )


def mrope(head=HEAD, **options):
    return lambda *tensors: torch_npu.npu_mrope(*tensors, head, **options)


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
    """With two heads."""
    weights = [
        normal(HIDDEN, RANK) / 32,
        normal(RANK, 2 * (NOPE + ROPE)) / 64,
        normal(2, NOPE, LATENT) / 8,
        normal(HIDDEN, LATENT + ROPE) / 32,
    ]
    cos, sin = tables(n)
    caches = normal(2, PROLOG_BLOCK, 1, LATENT), normal(2, PROLOG_BLOCK, 1, ROPE)
    return [
        normal(n, HIDDEN),
        *weights,
        normal(RANK),
        normal(LATENT),
        sin,
        cos,
        torch.randperm(2 * PROLOG_BLOCK)[:n],
        *caches,
    ]


def with_nz_weights(tensors):
    """The prolog's arguments, with the three weights that it wants in FRACTAL_NZ."""
    return [
        torch_npu.npu_format_cast(each, 29) if place in (1, 2, 4) else each
        for place, each in enumerate(tensors)
    ]


class PrologCase(Case):
    def on_device(self, *arguments, **options):
        tensors = super().on_device(*arguments, **options)
        return with_nz_weights(tensors) if torch.npu.is_bf16_supported() else tensors


def prolog_row(op):
    return PrologCase(op, prolog_formula, prolog_arguments, (), (torch.bfloat16,))


def prolog_formula(x, down, up, absorb, to_key, query_gamma, key_gamma, sin, cos, slots, *caches):
    heads = (formulas.rms_norm(x @ down, query_gamma, 1e-5) @ up).unflatten(1, (2, -1))
    latent, rope = (x @ to_key).unsqueeze(1).split([LATENT, ROPE], -1)
    angles = cos.unsqueeze(1), sin.unsqueeze(1)
    return (
        torch.einsum("tnd,ndc->tnc", heads[..., :NOPE], absorb),
        formulas.interleave_rope(heads[..., NOPE:], *angles),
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
        mrope(mrope_section=[8, 12, 12], rotary_mode="interleave"),
        rows=[3],
        width=64,
        neighbours=True,
        owner=[0] * 8 + [1] * 12 + [2] * 12,
    ),
    "mrope in turns": by_position_row(
        mrope(128, mrope_section=[24, 20, 20], cache_mode="interleave"),
        rows=[3],
        width=128,
        head=128,
        owner=[0, 1, 2] * 20 + [0] * 4,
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
    "mla_prolog_v2": prolog_row(lambda *tensors: torch_npu.npu_mla_prolog_v2(*tensors)[:4]),
    "mla_prolog_v3": prolog_row(prolog_v3),
}
