"""Both sides of each bound of the rotary, norm, activation and cache kernels."""

import re
import textwrap
import warnings
from functools import partial
from pathlib import Path

import pytest
import torch
import torch_npu as npu
from rope_cases import with_nz_weights

import foothill
from foothill import _C

F32, F16, BF16, I8 = torch.float32, torch.float16, torch.bfloat16, torch.int8
CORES = torch.npu.get_device_properties(0).vector_core_num


def ones(*shape, dtype=F16):
    return torch.ones(shape, dtype=dtype).npu()


def rotate(x, table, mode="half", dtype=F16):
    return npu.npu_rotary_mul(*(ones(*each, dtype=dtype) for each in (x, table, table)), mode)


def rotate_bnsd(batch, heads, tokens, width, dtype=F16):
    return rotate((batch, heads, tokens, width), (1, 1, tokens, width), dtype=dtype)


def rotate_back(x, table, mode="half"):
    return npu.npu_rotary_mul_backward(ones(*x), ones(*x), ones(*table), ones(*table), mode)


def apply(query=(2, 3, 2, 128), table=(2, 3, 1, 128), key=None, dtype=F16, **options):
    tensors = (ones(*each, dtype=dtype) for each in (query, key or query, table, table))
    return npu.npu_apply_rotary_pos_emb(*tensors, **options)


def apply_to_heads(heads, tokens, width, dtype):
    single = (tokens, 1, width)
    return apply((tokens, heads - 1, width), single, single, dtype, layout="TND")


def interleave(batch):
    return npu.npu_interleave_rope(ones(2, 2, 3, 64), *ones(2, batch, 1, 3, 64))


def mrope(*sections):
    positions, x = torch.zeros(len(sections), 2).long().npu(), ones(2, 128)
    return npu.npu_mrope(positions, x, x, ones(1, 2 * sum(sections)), 128, mrope_section=sections)


def mrope_of_width(width, dtype=F16):
    x = ones(2, width, dtype=dtype)
    return npu.npu_mrope(torch.zeros(2).long().npu(), x, x, ones(1, width, dtype=dtype), width)


def rotate_one_head(width, mode):
    return rotate((1, 1, width), (1, 1, width), mode)


def latent(mode="PA", scales=None, blocks=(2, 4, 1), normed_blocks=None):
    caches = (
        ones(*blocks, 64),
        ones(*normed_blocks or blocks, 512, dtype=I8 if scales else F16),
    )
    return npu.npu_kv_rmsnorm_rope_cache(
        ones(2, 1, 1, 576), ones(512), *ones(2, 2, 1, 1, 64), torch.arange(2).npu(), *caches,
        c_kv_scale=scales and ones(scales, dtype=F32), cache_mode=mode,
    )  # fmt: skip


def prolog(
    he=1024, hcq=1536, n=1, d=128, hckv=512, dr=64, block=16, gamma=BF16, scale=None, v=3, nz=True
):
    """`scale` is the shape and dtype of the scale of an int8 `weight_uq_qr`."""
    bf16 = partial(ones, dtype=BF16)
    up = ones(hcq, n * (d + dr), dtype=I8 if scale else BF16)
    tensors = [bf16(1, he), bf16(he, hcq), up, bf16(n, d, hckv), bf16(he, hckv + dr)]
    tensors = with_nz_weights(tensors) if nz else tensors
    tensors += ones(hcq, dtype=gamma), bf16(hckv), bf16(1, dr), bf16(1, dr)
    index, caches = torch.arange(1).npu(), (bf16(1, block, 1, hckv), bf16(1, block, 1, dr))
    if v == 2:
        return npu.npu_mla_prolog_v2(*tensors, index, *caches)
    return npu.npu_mla_prolog_v3(
        *tensors, *caches, cache_index=index, weight_quant_mode=int(bool(scale)),
        dequant_scale_w_uq_qr=scale and ones(*scale[0], dtype=scale[1]),
    )  # fmt: skip


def scatter(cache=(2, 4, 2, 32), values=None, heads=2, tokens=2, mode="Norm", dtypes=(F16, F16)):
    shapes = (tokens, 2, 32), (tokens, heads, 32), cache, values or cache
    tensors = (ones(*shape, dtype=dtype) for shape, dtype in zip(shapes, dtypes * 2, strict=True))
    npu.npu_scatter_pa_kv_cache(*tensors, torch.full([tokens], -1).npu(), cache_mode=mode)


def scatter_nz(key, value, tiles=(16, 16)):
    shapes = [(2, 64 // tile, 4, tile) for tile in tiles]
    scatter(*shapes, mode="PA_NZ", dtypes=(key, value))


def gather(lengths=torch.int32, offsets=torch.int32):
    npu.npu_gather_pa_kv_cache(
        *ones(2, 2, 4, 1, 16), ones(1, 1, dtype=torch.int32), ones(1, dtype=lengths),
        *ones(2, 1, 1, 16), seq_offset=ones(1, dtype=offsets),
    )  # fmt: skip


def add_layer_norm(x1, x2, gamma, beta):
    addends = ones(2, 8, dtype=x1), ones(2, 8, dtype=x2)
    return npu.npu_add_layer_norm(*addends, ones(8, dtype=gamma), ones(8, dtype=beta))


SLOW_BNSD = "B * N is large or D is not aligned"
NO_LAYOUT = "The layout only supports BSND, BNSD, SBND"
NOT_BY_TOKEN = "may vary along the sequence only"
UNEQUAL_TOKENS = "The batches and sequences of input query, key and cos should be equal"
FULL_BUFFER = "oneLoop is too large"
UNLIKE_CACHES = "the same sizes except for the last"
BAD_BLOCK = "BlockSize must be within [16, 1024]"

# The error, the call, the arguments that a card refuses, and the nearest that it takes.
BOUNDS = [
    (SLOW_BNSD, rotate_bnsd, (3, 11, 4, 32), (2, 16, 4, 32)),
    (SLOW_BNSD, rotate_bnsd, (2, 32, 2, 32), (1, 64, 2, 32)),
    (SLOW_BNSD, rotate_bnsd, (2, 32, 2, 32), (2, 32, 1, 32)),
    (SLOW_BNSD, rotate_bnsd, (2, 2, 4, 78), (2, 2, 4, 80)),
    (SLOW_BNSD, rotate_bnsd, (2, 2, 4, 16), (2, 2, 4, 16, F32)),
    (SLOW_BNSD, rotate_bnsd, (2, 2, 7 * CORES, 72), (2, 2, 7 * CORES + 1, 72)),
    (SLOW_BNSD, rotate, ((4, 16, 4, 32), (1, 1, 4, 32)), ((4, 4, 16, 32), (1, 4, 1, 32))),
    ("should be less than 896", rotate_one_head, (898, "half"), (896, "half")),
    ("unknow input layout", rotate, ((2, 3, 4, 8), (1, 3, 4, 8)), ((1, 3, 4, 8), (1, 3, 4, 8))),
    ("dims of input cos and x", rotate, ((2, 3, 4, 8), (3, 1, 8)), ((2, 3, 4, 8), (1, 3, 1, 8))),
    (NOT_BY_TOKEN, partial(rotate, (3, 2, 8), mode="interleave"), [(3, 2, 8)], [(3, 1, 8)]),
    (NOT_BY_TOKEN, partial(rotate, (3, 2, 8), mode="interleave"), [(3, 2, 8)], [(1, 1, 8)]),
    (NOT_BY_TOKEN, partial(rotate_back, (3, 2, 8), mode="interleave"), [(3, 2, 8)], [(3, 1, 8)]),
    (NO_LAYOUT, rotate_back, ((4, 2, 4, 8), (4, 1, 4, 8)), ((4, 2, 5, 8), (4, 1, 5, 8))),
    (NO_LAYOUT, rotate_back, ((4, 2, 4, 8), (4, 1, 4, 8)), ((4, 2, 4, 8), (4, 2, 1, 8))),
    (NO_LAYOUT, rotate_back, ((4, 2, 4, 8), (1, 1, 1, 8)), ((4, 2, 4, 8), (1, 1, 4, 8))),
    ("layout should be BSND or TND", apply, {"layout": "SBND"}, {"layout": "BSH"}),
    (UNEQUAL_TOKENS, apply, {"table": (1, 3, 1, 128)}, {}),
    (UNEQUAL_TOKENS, apply, {"table": (2, 1, 1, 128)}, {}),
    ("The N axis of input cos should be 1", apply, {"table": (2, 3, 2, 128)}, {}),
    ("cos should be 64 or 128", apply, {"table": (2, 3, 1, 32)}, {"table": (2, 3, 1, 64)}),
    (FULL_BUFFER, apply_to_heads, (77, CORES + 1, 128, BF16), (76, CORES + 1, 128, BF16)),
    (FULL_BUFFER, apply_to_heads, (96, CORES, 128, BF16), (95, CORES, 128, BF16)),
    (FULL_BUFFER, apply_to_heads, (153, CORES + 1, 128, F16), (152, CORES + 1, 128, F16)),
    ("must not exceed 255", apply_to_heads, (256, 1, 64, F16), (255, 1, 64, F16)),
    ("batchSize must be the same", interleave, [1], [2]),
    ("must be in the supported list", mrope, (16, 16, 0), (11, 11, 10)),
    ("must be in the supported list", mrope, (32, 16, 16), (16, 16, 16, 16)),
    ("Norm do not support quant", latent, ("Norm", 512, (2, 1, 4)), ("Norm", None, (2, 1, 4))),
    ("quant scale shape check failed", latent, {"scales": 1}, {"scales": 512}),
    (UNLIKE_CACHES, latent, {"normed_blocks": (3, 4, 1)}, {}),
    (UNLIKE_CACHES, latent, {"blocks": (2, 4)}, {}),
    ("He allows only", prolog, {"he": 1536}, {"he": 2048}),
    ("Hcq allows only [1536, 2048]", prolog, {"hcq": 768}, {"hcq": 2048}),
    ("Hcq allows only [1536],", partial(prolog, v=2), {"hcq": 2048}, {}),
    ("D allows only [128, 192]", prolog, {"d": 64}, {"d": 192}),
    ("D allows only [128],", partial(prolog, v=2), {"d": 192}, {}),
    ("Hckv allows only [512]", prolog, {"hckv": 256}, {}),
    ("Dr allows only [64]", prolog, {"dr": 32}, {}),
    ("N size should be within [1, 128]", prolog, {"n": 129}, {"n": 128}),
    (BAD_BLOCK, prolog, {"block": 24}, {"block": 48}),
    (BAD_BLOCK, prolog, {"block": 1040}, {"block": 1024}),
    ("rmsnorm_gamma_cq not implemented for DT_FLOAT", prolog, {"gamma": F32}, {}),
    ("shape [1, channels]", prolog, {"scale": ([192], F32)}, {"scale": ([1, 192], F32)}),
    ("for DT_BFLOAT16", prolog, {"scale": ([1, 192], BF16)}, {"scale": ([1, 192], F32)}),
    ("dim1 of key should be same", scatter, {"heads": 1, "values": (2, 4, 1, 32)}, {}),
    ("same number of blocks", scatter, {"values": (3, 4, 2, 32)}, {}),
    ("should larger than numTokens", scatter, {"tokens": 9}, {"tokens": 8}),
    ("should be [blocks, block_size, heads, width]", scatter, {"cache": (2, 4, 64)}, {}),
    ("lastDim of key_cache should be 32", scatter_nz, (I8, I8), (I8, I8, (32, 32))),
    ("value not implemented for DT_INT8", scatter_nz, (F16, I8, (16, 32)), (I8, F16, (32, 16))),
    ("seq_lens not implemented for DT_INT64", gather, {"lengths": torch.long}, {}),
    ("seq_offset not implemented for DT_INT64", gather, {"offsets": torch.long}, {}),
    ("x2 not implemented", add_layer_norm, (F16, BF16, F32, F32), (F16, F32, F32, F32)),
    ("gamma not implemented", add_layer_norm, (F16, F32, F16, F16), (F16, F16, F16, F16)),
    ("beta not implemented", add_layer_norm, (F16, F16, F32, F16), (F16, F16, F32, F32)),
]

# The same, for the bounds that only warn.
WARNINGS = [
    ("only rotary_mode='half'", apply, {"rotary_mode": "interleave"}, {}),
    ("less than 896 wide", rotate_one_head, (898, "interleave"), (896, "interleave")),
    ("multiples of 32, or of 16", mrope_of_width, (80, F16), (80, F32)),
    ("a power of two", prolog, {"n": 3}, {"n": 4}),
    ("the format FRACTAL_NZ", partial(prolog, v=2), {"nz": False}, {}),
]


def run(call, arguments):
    return call(**arguments) if isinstance(arguments, dict) else call(*arguments)


def run_without_warnings(call, arguments):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        run(call, arguments)


def rows(table):
    names = "message", "call", "beyond", "within"
    return pytest.mark.parametrize(names, table, ids=[row[0] for row in table])


@rows(BOUNDS)
def test_a_call_beyond_a_bound_follows_the_limits(message, call, beyond, within):
    run_without_warnings(call, within)
    with pytest.raises(foothill.LimitError, match=re.escape(message)):
        run(call, beyond)
    _C.set_limit_mode("off")
    run_without_warnings(call, beyond)


@rows(WARNINGS)
def test_a_bound_of_the_manual_warns(message, call, beyond, within):
    run_without_warnings(call, within)
    with pytest.warns(foothill.LimitWarning, match=re.escape(message)):
        run(call, beyond)


def test_several_latent_heads_with_a_value_are_missing_and_not_wrong():
    caches = ones(1, 4, 2, 192), ones(1, 4, 2, 128)
    tensors = ones(1, 2, 1, 192), ones(192), *ones(2, 1, 2, 1, 64), torch.arange(1).npu(), *caches
    with pytest.raises(NotImplementedError, match="several heads with v"):
        npu.npu_kv_rmsnorm_rope_cache(*tensors, v=ones(1, 2, 1, 128), cache_mode="PA")


@pytest.mark.parametrize(
    ("chip", "source"),
    [
        (
            "310p",
            """
            npu.npu_swiglu(ones(2, 64)), npu.npu_swiglu(ones(2, 32, dtype=F32))
            npu.npu_swiglu(ones(2, 32), 0)
            with pytest.raises(foothill.LimitError, match="Non-64B aligned"):
                npu.npu_swiglu(ones(2, 32))
            npu.npu_rms_norm(ones(2, 16), ones(16, dtype=F32))
            torch.npu.set_compile_mode(jit_compile=False)
            npu.npu_rms_norm(ones(2, 16), ones(16))
            with pytest.raises(foothill.LimitError, match="gamma not implemented for DT_FLOAT,"):
                npu.npu_rms_norm(ones(2, 16), ones(16, dtype=F32))
            """,
        ),
        ("950", "rotate_bnsd(4, 16, 4, 128), apply(table=(1, 3, 1, 32), layout='SBND')"),
        ("a2", "torch.npu.set_compile_mode(jit_compile=True), rotate_bnsd(4, 16, 4, 128)"),
    ],
    ids=["310p", "950", "jit_compile"],
)
def test_other_kernels_have_other_bounds(python, chip, source):
    source = f"from {Path(__file__).stem} import *\n{textwrap.dedent(source)}"
    python(source, options=["--chip", chip], cwd=Path(__file__).parent)
