"""What the host code of the attention kernels refuses, beside the nearest call that it takes."""

import re
import warnings
from functools import partial
from pathlib import Path

import pytest
import torch
import torch_npu as npu
from attention_cases import triangle

import foothill
from foothill import _C


def zeros(*shape, dtype=torch.half):
    return torch.zeros(shape, dtype=dtype, device="npu")


def ints(*values):
    return torch.tensor(values, dtype=torch.int32).npu()


def infer(
    layout="TND", width=128, value=None, rope=0, heads=2, key_heads=1, queries=2, mode=0,
    block=0, heads_first=False, mask=0, sink=None, strided=None,
):  # fmt: skip
    """One request with three keys, which are in a cache if there is a `block` size."""

    def tokens(count, heads, width):
        sizes = {"B": 1, "S": count, "T": count, "N": heads, "D": width, "H": heads * width}
        return zeros(*(sizes[axis] for axis in layout.split("_")[0]))

    def keys(width):
        if not block:
            return tokens(3, key_heads, width)
        shape = (key_heads, block, width) if heads_first else (block, key_heads * width)
        return zeros(2, *shape)

    given = {"query": tokens(queries, heads, width), "key": keys(width)}
    given["value"] = keys(value or width)
    if rope:
        given |= {"query_rope": tokens(queries, heads, rope), "key_rope": keys(rope)}
    if block:
        given |= {"block_table": ints([1]), "block_size": block}
    if mode or mask:
        given["atten_mask"] = triangle().npu() if mode else zeros(1, 1, queries, mask).bool()
    if sink:
        given["learnable_sink"] = zeros(heads, dtype=sink)
    if strided:
        name, axis = strided
        given[name] = torch.stack([given[name]] * 2, axis + 1).select(axis + 1, 0)
    return npu.npu_fused_infer_attention_score_v2(
        **given, input_layout=layout, num_query_heads=heads, num_key_value_heads=key_heads,
        sparse_mode=mode, actual_seq_qlen=[queries], actual_seq_kvlen=[3],
    )  # fmt: skip


latent = partial(infer, width=512, rope=64, block=16)


def paged(width=128, value=None, block=128, chunked=False):
    tensors = zeros(1, 1, width), zeros(1, block, 1, width), zeros(1, block, 1, value or width)
    one = torch.ones(1, dtype=torch.int32)
    options = {"num_heads": 1, "num_kv_heads": 1, "scale_value": 1, "context_lens": one}
    options |= {"block_table": ints([0]), "out": zeros(1, 1, value or width)}
    if chunked:
        return npu._npu_paged_attention_splitfuse(
            *tensors, mask=zeros(1, block), seq_len=one, **options
        )
    return npu._npu_paged_attention(*tensors, **options)


def packed(queries=3, mode=3, **window):
    key = zeros(5, 1, 16)
    return npu.npu_fusion_attention(
        zeros(2 + queries, 1, 16), key, key, 1, "TND", atten_mask=triangle().bool().npu(),
        sparse_mode=mode, actual_seq_qlen=[2, 2 + queries], actual_seq_kvlen=[2, 5], **window,
    )  # fmt: skip


def index(width=128, heads=2, block=16, weights=torch.half, scales=None, **options):
    """The quantized indexer, if `scales` gives their dtype."""
    dtype = torch.int8 if scales else torch.half
    tensors = [zeros(1, 1, heads, width, dtype=dtype), zeros(1, block, 1, width, dtype=dtype)]
    tensors.append(zeros(1, 1, heads, dtype=weights))
    options |= {"layout_key": "PA_BSND", "block_table": ints([0])}
    options["actual_seq_lengths_key"] = ints(3)
    if not scales:
        return npu.npu_lightning_indexer(*tensors, **options)
    tensors += [zeros(1, 1, heads, dtype=scales), zeros(1, block, 1, dtype=scales)]
    return npu.npu_quant_lightning_indexer(*tensors, 0, 0, **options)


quant_index = partial(index, scales=torch.half)


def sparse(width=512, rope=64, tile=128, heads=2, block=16, **options):
    cache = zeros(1, block, 1, width + 2 * rope + 4 * width // tile, dtype=torch.int8)
    return npu.npu_kv_quant_sparse_flash_attention(
        zeros(1, 1, heads, width + rope), cache, cache, ints([[[0]]]), 1, 2, 2, attention_mode=2,
        tile_size=tile, rope_head_dim=rope, layout_kv="PA_BSND", block_table=ints([0]),
        actual_seq_lengths_kv=ints(3), **options,
    )  # fmt: skip


def by_blocks(width=64, block=128, dtype=torch.half, layout="TND", **options):
    x = zeros(*((3, 2) if layout == "TND" else (1, 2, 3)), width, dtype=dtype)
    defaults = {"num_key_value_heads": 2, "actual_seq_lengths": [3], "actual_seq_lengths_kv": [3]}
    return npu.npu_block_sparse_attention(
        x, x, x, zeros(1, 2, 1, 1, dtype=torch.int8) + 1, [8, block], q_input_layout=layout,
        kv_input_layout=layout, **defaults | options,
    )  # fmt: skip


def delta_rule(heads=1, key=4, value=4, state=torch.bfloat16, chunked=True):
    keys, values = zeros(1, 1, key).bfloat16(), zeros(1, heads, value).bfloat16()
    states = zeros(1, heads, value, key, dtype=state)
    options = {"beta": values[..., 0], "actual_seq_lengths": ints(1), "scale": 1}
    if chunked:
        return npu.npu_chunk_gated_delta_rule(keys, keys, values, initial_state=states, **options)
    return npu.npu_recurrent_gated_delta_rule(
        keys, keys, values, states, ssm_state_indices=ints(0), **options
    )


recurrent = partial(delta_rule, chunked=False)

# The card's words, a call, and one of its arguments with a refused and an accepted value.
BOUNDS = [
    ("64/128/192 are supported, but got 512", infer, "width", 512, 256),
    ("64/128/192 are supported, but got 272", partial(infer, block=64), "width", 272, 256),
    ("64/128/192", partial(infer, width=80), "mode", 2, 3),
    ("64/128/192", partial(infer, mode=2), "width", 256, 192),
    ("64/128/192", partial(infer, width=256), "block", 1024, 512),
    ("64/128/192", partial(infer, width=256, block=128), "heads_first", True, False),
    ("64/128/192", partial(infer, width=512), "layout", "TND", "BNSD"),
    ("64/128 are supported, but got 96", partial(infer, "NTD_TND"), "width", 96, 64),
    ("64/128 are supported, but got 256", partial(infer, "BSND_BNSD"), "width", 256, 128),
    ("should be align to 16", partial(infer, "BNSD"), "width", 72, 80),
    ("should be align to 16", partial(infer, "BSH", 72), "queries", 2, 1),
    ("should be align to 16", partial(infer, width=72), "layout", "BSND", "TND"),
    ("query|key headDim: 96, value headDim: 64", partial(infer, value=64), "width", 96, 64),
    ("headDim = 192, value headDim = 128", partial(infer, value=128), "width", 256, 192),
    ("headDim:256, rope headDim:64", partial(infer, rope=64), "width", 256, 128),
    ("headDim:512, rope headDim:32", latent, "rope", 32, 64),
    ("kvN should be equals to 1", latent, "key_heads", 2, 1),
    ("64, 128, but got 20", latent, "heads", 20, 32),
    ("64, 128, but got 256", latent, "heads", 256, 128),
    ("64, 128, but got 20", partial(latent, heads=20), "width", 512, 128),
    ("sparse_mode only support 0/3/4/9", latent, "mode", 2, 3),
    ("maxBlockNumPerBatch(1) * blockSize(16)", partial(infer, "BSH", block=16), "mask", 15, 16),
    ("learnable_sink not implemented for DT_FLOAT", infer, "sink", torch.float, torch.half),
    ("no greater than 576", paged, "width", 592, 576),
    ("no greater than 128 if headSize > 256", partial(paged, block=256), "width", 272, 256),
    ("no greater than 128 * 128", partial(paged, 256, chunked=True), "block", 128, 64),
    ("no greater than 256", partial(paged, block=16, chunked=True), "width", 272, 256),
    ("keyCache and valueCache should be same", partial(paged, value=64), "chunked", True, False),
    ("Batch[1] s1[4] is larger than s2[3]", packed, "queries", 4, 3),
    ("exist invalid row", partial(packed, 4), "mode", 3, 2),
    ("s2[3] + next_tokens", partial(packed, 4, 4), "next_tockens", 0, 1),
    ("pre_tokens[-1] config error", partial(packed, mode=4), "pre_tockens", -1, 0),
    ("head_dim only support 128", index, "width", 64, 128),
    ("head_dim only support 128", quant_index, "width", 256, 128),
    ("N1 must be no greater than 64", index, "heads", 65, 64),
    ("block_size must be a multiple of 16", index, "block", 8, 16),
    ("belong to (0, 1024]", quant_index, "block", 1040, 1024),
    ("integer multiple of 1024", index, "sparse_count", 2049, 3072),
    ("sparse_count must > 0 and <= 2048", quant_index, "sparse_count", 3072, 2048),
    ("pre_tokens only supported INT64_MAX", index, "pre_tokens", 2**31 - 1, 2**63 - 1),
    ("weights not implemented for DT_BFLOAT16", index, "weights", torch.bfloat16, torch.float),
    ("weights not implemented", quant_index, "weights", torch.bfloat16, torch.half),
    ("query_dequant_scale not implemented", index, "scales", torch.float, torch.half),
    ("group num should be in", sparse, "heads", 48, 64),
    ("group num should be in", sparse, "heads", 256, 128),
    ("q_head_dim only support 576", sparse, "width", 256, 512),
    ("tile_size should be 128", sparse, "tile", 64, 128),
    ("rope_head_dim should be 64", lambda rope: sparse(576 - rope, rope), "rope", 192, 64),
    ("sparse_block_size should be in", sparse, "sparse_block_size", 32, 16),
    ("block_size must be a multiple of 16", sparse, "block", 24, 32),
    ("next_tokens only supported INT64_MAX", sparse, "next_tokens", 0, 2**63 - 1),
    ("headDim so far is 64 or 128", by_blocks, "width", 96, 128),
    ("elem1 must be a multiple of 128", by_blocks, "block", 64, 256),
    ("consistent headNum", by_blocks, "num_key_value_heads", 1, 2),
    ("only innerPrec = 0", partial(by_blocks, dtype=torch.bfloat16), "inner_precise", 1, 0),
    ("both provided", partial(by_blocks, layout="BNSD"), "actual_seq_lengths", None, [2]),
    ("TND format validation failed", by_blocks, "actual_seq_lengths_kv", [2], [3]),
    ("nv is 65", delta_rule, "heads", 65, 64),
    ("dk is 129", delta_rule, "key", 129, 128),
    ("dv is 256", delta_rule, "value", 256, 128),
    ("FP32 initial_state", partial(delta_rule, state=torch.float), "chunked", True, False),
    ("nv is 257", recurrent, "heads", 257, 256),
    ("dk is 513", recurrent, "key", 513, 512),
]


@pytest.mark.parametrize(
    ("words", "call", "name", "refused", "accepted"),
    BOUNDS,
    ids=[f"{words}, {name}={refused}" for words, _, name, refused, _ in BOUNDS],
)
def test_each_side_of_a_bound(words, call, name, refused, accepted):
    with warnings.catch_warnings():
        warnings.simplefilter("error", foothill.LimitWarning)
        call(**{name: accepted})
    with pytest.raises(foothill.LimitError, match=re.escape(words)):
        call(**{name: refused})
    _C.set_limit_mode("off")
    call(**{name: refused})


@pytest.mark.parametrize("block", [64, 128])
def test_heads_of_256_take_any_usual_block_size(block):
    """CANN 8.3 took only blocks of 128."""
    infer(width=256, block=block, mode=3)


def test_strided_keys_are_a_hazard_only_in_latent_attention():
    with warnings.catch_warnings():
        warnings.simplefilter("error", foothill.LimitWarning)
        infer(strided=("value", 0))
        infer(rope=64, strided=("query", 0))
        latent(strided=("key", 0))
    with pytest.warns(foothill.LimitWarning, match="key_rope must be contiguous"):
        infer(rope=64, strided=("key_rope", 0))


def test_many_heads_in_the_quantized_indexer_are_a_hazard():
    with warnings.catch_warnings():
        warnings.simplefilter("error", foothill.LimitWarning)
        quant_index(heads=64)
    with pytest.warns(foothill.LimitWarning, match="at most 64 heads"):
        quant_index(heads=65)


def test_the_950_refuses_strided_keys_and_has_its_own_sizes(python):
    source = """
        from test_kernel_bounds_of_attention import *

        for name in ("key", "value", "key_rope"):
            with pytest.raises(foothill.LimitError, match=f"{name} tensors must be contiguous"):
                infer(rope=64, strided=(name, 0))
        infer(rope=64, strided=("query", 0))
        for axis, heads_first in [(1, False), (2, True)]:
            cached = partial(infer, block=16, key_heads=2, heads_first=heads_first)
            cached(strided=("key", axis - 1))
            with pytest.raises(foothill.LimitError, match=f"dimension is index {axis}"):
                cached(strided=("key", axis))
        infer(width=512)
        sparse(heads=48)
        delta_rule(state=torch.float)
    """
    python(source, options=["--chip", "950"], cwd=Path(__file__).parent)


def test_the_310p_bounds_a_block_in_decoding_too(python):
    source = """
        from test_kernel_bounds_of_attention import *

        paged(256, block=64)
        with pytest.raises(foothill.LimitError, match="head_size is 256 and block_size 128"):
            paged(256, block=128)
    """
    python(source, options=["--chip", "310p"], cwd=Path(__file__).parent)
