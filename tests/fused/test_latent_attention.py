"""The cache modes of the ops that prepare latent attention."""

import inference_formulas as formulas
import pytest
import torch
import torch_npu
from fused_cases import assert_near, on_cpu_in_float64, races
from fused_rows import int8, normal, scales
from rope_cases import (
    BLOCK,
    LATENT,
    PROLOG_BLOCK,
    ROPE,
    latent_cache_row,
    prolog_arguments,
    prolog_formula,
    tables,
    with_nz_weights,
)

from foothill import _C


def test_an_nz_cache_in_a_plain_shape_is_written_by_tiles():
    case = latent_cache_row("PA_NZ")
    arguments = case.on_device()
    expected = case.formula(*on_cpu_in_float64(arguments))
    assert_near(case.op(*arguments), expected, torch.half)
    arguments[4].fill_(-1)[0] = BLOCK + 2
    tiles = arguments[-1].view(4, LATENT // 16, BLOCK, 16)
    touched = [
        races(lambda: case.op(*arguments), tiles[1, 5, place].clone) for place in range(BLOCK)
    ]
    assert touched == [False, False, True, False]


@pytest.mark.parametrize(
    ("mode", "index", "slots"),
    [
        ("Norm", [[0, 1, 2, 3, 7], [6, 5, 4, -1, 1]], [0, 1, 2, 3, 7, 14, 13, 12, -1, 9]),
        ("PA_BLK_BNSD", [8, 0, 4, 12], [8, 9, 10, 11, 0, 4, 5, 6, 7, 12]),
    ],
)
def test_indices_by_sequence_and_by_block_into_an_int8_cache(mode, index, slots):
    kv, gamma = torch.randn(2, 1, 5, LATENT + ROPE).half(), torch.ones(LATENT).half()
    cos, sin = (each.half() for each in tables(2, 1, 5))
    if mode == "Norm":  # The 910B quantizes only paged caches.
        _C.set_limit_mode("off")
    shape = (2, 1, 8) if mode == "Norm" else (4, BLOCK, 1)
    caches = torch.zeros(*shape, ROPE).half(), torch.zeros(*shape, LATENT, dtype=torch.int8)
    results = torch_npu.npu_kv_rmsnorm_rope_cache(
        *(each.npu() for each in (kv, gamma, cos, sin, torch.tensor(index), *caches)),
        c_kv_scale=torch.full([LATENT], 30.0).npu(),
        cache_mode=mode,
    )
    turned = formulas.interleave_rope(kv[..., LATENT:].float(), cos.float(), sin.float())
    normed = formulas.to_int8(formulas.rms_norm(kv[..., :LATENT].float(), gamma.float(), 1e-5) * 30)
    expected = [
        formulas.stored(cache.view(1, 16, -1), part.flatten(0, 2), torch.tensor(slots)).view_as(
            cache
        )
        for cache, part in zip(caches, (turned, normed), strict=True)
    ]
    assert_near(results[:2], expected, torch.half, slack=1)


def test_the_prolog_in_int8_is_near_the_one_in_floats():
    x, down, up, absorb, to_key, *rest, slots, _, kr_cache = prolog_arguments(6)
    integers = [int8(*each.shape) for each in (x, down, up, to_key)]
    factors = [scales(6, 1), *(scales(1, each.size(1)) / 8 for each in (down, up, to_key))]
    real = [values * factor.double() for values, factor in zip(integers, factors, strict=True)]
    floats = [each.bfloat16() for each in (absorb, *rest, kr_cache)]
    kv_cache = torch.zeros(2, PROLOG_BLOCK, 1, LATENT, dtype=torch.int8)
    tensors = [
        each.npu()
        for each in (*integers[:3], floats[0], integers[3], *floats[1:-1], kv_cache, floats[-1])
    ]
    names = (f"dequant_scale_{name}" for name in ("x", "w_dq", "w_uq_qr", "w_dkv_kr"))
    query, rope, query_scale, normed, normed_scale = torch_npu.npu_mla_prolog_v3(
        *with_nz_weights(tensors), cache_index=slots.npu(),
        quant_scale_ckv=torch.tensor([8.0]).npu(),
        weight_quant_mode=2, kv_cache_quant_mode=1, query_quant_mode=1, query_norm_flag=True,
        **{name: factor.npu() for name, factor in zip(names, factors, strict=True)},
    )  # fmt: skip
    absorb, *rest, kr_cache = on_cpu_in_float64(floats)
    expected = prolog_formula(*real[:3], absorb, real[3], *rest, slots, kv_cache.double(), kr_cache)
    low_rank = formulas.rms_norm(real[0] @ real[1], rest[0], 1e-5)
    restored = (
        query * query_scale,
        rope * query_scale / 8,
        tensors[-2] / 8,
        tensors[-1],
        normed * normed_scale,
    )
    for ours, theirs in zip(restored, (*expected, low_rank), strict=True):
        assert (ours.cpu() - theirs).abs().max() < 0.02 * theirs.abs().max()


def test_with_a_value_the_whole_key_is_normed_and_then_turned():
    key, value, gamma = normal(2, 1, 1, 192), normal(2, 1, 1, 128), normal(192)
    tensors = [each.half().npu() for each in (key, gamma, *tables(2, 1, 1), value)]
    caches = [torch.zeros(1, BLOCK, 1, width).half().npu() for width in (192, 128)]
    torch_npu.npu_kv_rmsnorm_rope_cache(
        *tensors[:4], torch.tensor([1, 2]).npu(), *caches, v=tensors[4], cache_mode="PA"
    )
    key, gamma, cos, sin, value = on_cpu_in_float64(tensors)
    normed = formulas.rms_norm(key, gamma, 1e-5)
    key = torch.cat(
        [formulas.interleave_rope(normed[..., :ROPE], cos, sin), normed[..., ROPE:]], -1
    )
    assert_near([cache[0, 1:3] for cache in caches], [key[:, 0], value[:, 0]], torch.half)
