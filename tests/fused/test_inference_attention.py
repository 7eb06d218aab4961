"""npu_fused_infer_attention_score as servers call it, and what it shares with the cache ops."""

import itertools

import inference_formulas as formulas
import pytest
import torch
import torch_npu
from attention_cases import BLOCK, HEADS, KEY_HEADS, SCALE, WIDTH, caches, triangle
from fused_cases import assert_near, races
from fused_rows import int32, normal

import foothill

infer = torch_npu.npu_fused_infer_attention_score
OPTIONS = {"num_heads": HEADS, "num_key_value_heads": KEY_HEADS, "scale": SCALE}
TABLE = int32([[3, 1], [0, 4], [2, -1]])
QUERIES, KEYS = [5, 1, 3], [30, 17, 3]


def halved(*tensors):
    """Values that float16 holds exactly."""
    return [each.half().double() for each in tensors]


def npu(*tensors):
    return [(each.half() if each.is_floating_point() else each).npu() for each in tensors]


def ends(lengths):
    return list(itertools.accumulate(lengths))


def paged_options(**more):
    lengths = {"actual_seq_lengths": ends(QUERIES), "actual_seq_lengths_kv": KEYS}
    paging = {"block_table": TABLE.npu(), "block_size": BLOCK, "input_layout": "TND"}
    return OPTIONS | lengths | paging | {"atten_mask": triangle().npu(), "sparse_mode": 3} | more


@pytest.fixture
def paged():
    return halved(normal(sum(QUERIES), HEADS, WIDTH), *caches())


CACHE_LAYOUTS = {
    "tokens first": lambda cache: cache.flatten(2),
    "heads first": lambda cache: cache.transpose(1, 2),
    "nz": lambda cache: cache.unflatten(3, (4, 16)).permute(0, 2, 3, 1, 4),
}


@pytest.mark.parametrize("layout", CACHE_LAYOUTS)
def test_prompts_and_decoding_share_a_call_over_a_paged_cache(layout):
    paged = halved(normal(sum(QUERIES), HEADS, 64), *normal(2, 5, BLOCK, KEY_HEADS, 64))
    query, *both = npu(*paged)
    results = infer(
        query, *map(CACHE_LAYOUTS[layout], both), **paged_options(softmax_lse_flag=True)
    )
    assert_near(results, formulas.paged_attention(*paged, TABLE, QUERIES, KEYS, SCALE), torch.half)


@pytest.mark.parametrize(("before", "after"), [(4, 0), (2, 2), (0, 0), (9, -1)])
def test_a_sliding_window_with_sinks(paged, before, after):
    query, key, value = npu(*paged)
    sinks = normal(HEADS).bfloat16()
    results = torch_npu.npu_fused_infer_attention_score_v2(
        query, key.flatten(2), value.flatten(2),
        num_query_heads=HEADS, num_key_value_heads=KEY_HEADS, softmax_scale=SCALE,
        input_layout="TND", block_table=TABLE.npu(), block_size=BLOCK,
        actual_seq_qlen=torch.tensor(QUERIES).cumsum(0), actual_seq_kvlen=KEYS,
        atten_mask=triangle().npu(), sparse_mode=4, pre_tokens=before, next_tokens=after,
        learnable_sink=sinks.npu(),
    )  # fmt: skip
    options = {"window": {"before": before, "after": after}, "sinks": sinks.double()}
    expected = formulas.paged_attention(*paged, TABLE, QUERIES, KEYS, SCALE, **options)
    assert_near(results[0], expected[0], torch.half)
    assert results[1].shape == (0,)


@pytest.mark.parametrize("mode", [0, 2, 3])
def test_packed_prompts_with_a_rope_part_and_narrower_values(mode):
    queries, keys = [3, 0, 4, 2], [6, 2, 2, 0]
    query, key, value = halved(
        normal(9, HEADS, 192), normal(10, KEY_HEADS, 192), normal(10, KEY_HEADS, 128)
    )
    q, k, v = npu(query, key, value)
    k, k_rope = (each.contiguous() for each in k.split(128, -1))
    results = infer(
        q[..., :128], k, v, query_rope=q[..., 128:], key_rope=k_rope, **OPTIONS,
        actual_seq_lengths=ends(queries), actual_seq_lengths_kv=ends(keys), input_layout="TND",
        sparse_mode=mode, atten_mask=triangle().npu() if mode else None, softmax_lse_flag=True,
    )  # fmt: skip
    parts = [
        formulas.attention(
            q, k, v, SCALE, formulas.outside(len(q), len(k), aligned_at_end=mode == 3) & bool(mode)
        )
        for q, k, v in zip(query.split(queries), key.split(keys), value.split(keys), strict=True)
    ]
    assert_near(results, [torch.cat(each) for each in zip(*parts, strict=True)], torch.half)


def test_a_prompt_longer_than_one_tile():
    query, key, value = halved(normal(600, HEADS, 16), *normal(2, 700, KEY_HEADS, 16))
    result, _ = infer(
        *npu(query[None], key[None], value[None]), **OPTIONS, input_layout="BSND",
        atten_mask=triangle().npu(), sparse_mode=4, pre_tokens=200, next_tokens=0,
    )  # fmt: skip
    expected, _ = formulas.attention(query, key, value, SCALE, formulas.outside(600, 700, 200))
    assert_near(result[0], expected, torch.half)


def arranged(tensor, layout):
    """From BSND."""
    if layout == "BSH":
        return tensor.flatten(2)
    return torch.einsum(f"BSND->{layout}", tensor)


@pytest.mark.parametrize("layout", ["BSH", "BSND", "BNSD", "BNSD_BSND", "BSH_BNSD", "BNSD_NBSD"])
@pytest.mark.parametrize("rows", [1, 3])
def test_dense_layouts_with_a_mask_and_lengths(layout, rows):
    query, key, value = halved(normal(2, rows, HEADS, 64), *normal(2, 2, 7, KEY_HEADS, 64))
    mask = torch.rand(2, 1, rows, 7) < 0.3
    tensors = (arranged(each, layout.split("_")[0]) for each in npu(query, key, value))
    given = mask[:, 0, 0] if rows == 1 else mask
    result, _ = infer(
        *tensors,
        **OPTIONS,
        input_layout=layout,
        atten_mask=given.npu(),
        actual_seq_lengths_kv=[7, 4],
    )
    expected = [
        formulas.attention(query[b], key[b, :n], value[b, :n], SCALE, mask[b, ..., :n])[0]
        for b, n in enumerate([7, 4])
    ]
    assert_near(result, arranged(torch.stack(expected), layout.split("_")[-1]), torch.half)


def test_latent_attention_takes_one_cache_as_key_and_value():
    query, cache = halved(normal(3, HEADS, 576) / 4, normal(5, BLOCK, 1, 576))
    q, c = npu(query.unsqueeze(2), cache.transpose(1, 2))
    result, _ = torch_npu.npu_fused_infer_attention_score_v2(
        q[..., :512], c[..., :512], c[..., :512], query_rope=q[..., 512:], key_rope=c[..., 512:],
        num_query_heads=HEADS, num_key_value_heads=1, softmax_scale=SCALE, actual_seq_kvlen=KEYS,
        input_layout="BNSD_NBSD", block_table=TABLE.npu(), block_size=BLOCK,
    )  # fmt: skip
    expected, _ = formulas.paged_attention(query, cache, cache[..., :512], TABLE, 1, KEYS, SCALE)
    assert_near(result, expected.transpose(0, 1).unsqueeze(2), torch.half)


@pytest.mark.parametrize(
    ("mode", "shape"), [(0, (1, 1, KEY_HEADS, WIDTH)), (1, (1, 5, 1, 1)), (2, (1, 1, KEY_HEADS, 1))]
)
def test_int8_keys_and_values_and_an_int8_result(mode, shape):
    query, scale, offset = halved(normal(1, 1, HEADS, WIDTH), normal(*shape) / 64, normal(*shape))
    cache = torch.randint(-128, 128, (1, 5, KEY_HEADS, WIDTH), dtype=torch.int8)
    factors = npu(
        *(each.view(1, 1, 5) if mode == 1 else each.flatten() for each in (scale, offset))
    )
    options = OPTIONS | {"input_layout": "BSND"}
    for name in ("key", "value"):
        names = (f"{name}_antiquant_{part}" for part in ("scale", "offset", "mode"))
        options |= zip(names, [*factors, mode], strict=True)
    real = ((cache + offset) * scale)[0]
    expected = formulas.attention(query[0], real, real, SCALE)[0][None]
    assert_near(infer(*npu(query, cache, cache), **options)[0], expected, torch.half)
    result, _ = infer(*npu(query, cache, cache), **options, quant_scale2=torch.tensor([40.0]).npu())
    assert_near(result, formulas.to_int8(expected * 40), slack=1)


def test_out_takes_a_list_and_ignores_an_lse_that_is_not_asked_for(paged):
    query, key, value = npu(*paged)
    out = [torch.empty_like(query), torch.ones(1, dtype=torch.half, device="npu")]
    arguments = query, key.flatten(2), value.flatten(2)
    results = infer.out(*arguments, **paged_options(), out=out)
    assert results[0] is out[0] and results[1] is out[1] and out[1].item() == 1
    assert torch.equal(out[0], infer(*arguments, **paged_options())[0])
    with pytest.raises(RuntimeError, match="expected tuple of 2 elements but got 1"):
        infer.out(*arguments, **paged_options(), out=out[:1])
    with pytest.raises(RuntimeError, match=r"out\[0\] should have shape \[9, 4, 8\]"):
        infer.out(*arguments, **paged_options(), out=[query[1:], out[1]])


def test_parts_without_keys_weigh_nothing_when_merged():
    lse = torch.tensor([[0.5, torch.inf], [torch.inf, torch.inf]])
    parts = torch.tensor([[2.0, 0], [0, 0]]).unsqueeze(-1).expand(-1, -1, 8)
    result, none = torch_npu.npu_attention_update([*lse.npu()], [*parts.npu()], 0)
    assert torch.equal(result.cpu(), parts[0]) and none is None


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"actual_seq_lengths": [5, 6, 8]}, foothill.LimitError, r"queryT\(9\) must be equal"),
        ({"atten_mask": None}, foothill.LimitError, "attenMask should not be null"),
        ({"actual_seq_lengths": [5, 1, 9]}, RuntimeError, "should not fall"),
        ({"actual_seq_lengths_kv": None}, RuntimeError, "is required with a block table"),
        ({"actual_seq_lengths_kv": [30, 17]}, RuntimeError, "fewer than the requests"),
        ({"actual_seq_lengths_kv": [33, 1, 1]}, RuntimeError, "has only 2 blocks of 16"),
        ({"actual_seq_lengths_kv": [5, 5, 17]}, RuntimeError, "names block -1, but key has 5"),
        ({"block_size": 128}, RuntimeError, "block_size is 128"),
        ({"num_heads": 2}, RuntimeError, "query has 4 heads"),
        ({"input_layout": "SBH"}, RuntimeError, "input_layout should be one of"),
        ({"sparse_mode": 5}, RuntimeError, "sparse_mode should be one of"),
        ({"sparse_mode": 9}, NotImplementedError, "sparse_mode 9"),
    ],
)
def test_a_wrong_call_is_told_why(paged, change, error, message):
    query, key, value = npu(*paged)
    with pytest.raises(error, match=message):
        infer(query, key.flatten(2), value.flatten(2), **paged_options(**change))


def eagerly(work):
    return work


def replayed(work):
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        work()
    return graph.replay


@pytest.mark.parametrize("how", [eagerly, replayed])
def test_a_write_to_a_cache_touches_only_its_slots(how):
    key, value, key_cache, value_cache = npu(*normal(2, 2, KEY_HEADS, WIDTH), *caches())
    slots = int32([0, 1]).npu()
    run = how(
        lambda: torch_npu.npu_scatter_pa_kv_cache(
            key, value, key_cache, value_cache, slots, cache_mode="Norm"
        )
    )
    slots.copy_(int32([BLOCK + 3, -1]))
    for cache in (key_cache, value_cache):
        assert races(run, cache[1, 3].clone)
        assert not any(races(run, part.clone) for part in (cache[0], cache[1, 4:], cache[-1]))


@pytest.mark.parametrize("how", [eagerly, replayed])
def test_attention_reads_only_the_blocks_in_its_window(paged, how):
    query, key, value = npu(*paged)
    options = paged_options(sparse_mode=4, pre_tokens=4, next_tokens=0)
    run = how(lambda: infer(query, key.flatten(2), value.flatten(2), **options))
    for cache in (key, value):
        assert [races(run, block.zero_) for block in cache] == [True, True, True, False, True]


def test_a_graph_keeps_the_lengths_that_atb_read_on_the_host(paged):
    query, key, value = npu(paged[0][:3], *paged[1:])
    lengths, table, out = int32(KEYS), TABLE.npu(), torch.empty_like(query)
    arguments = query, key, value, KEY_HEADS, HEADS, SCALE, table, lengths, out
    run = replayed(lambda: torch_npu._npu_paged_attention(*arguments))
    lengths.fill_(1)
    run()
    expected, _ = formulas.paged_attention(paged[0][:3], *paged[1:], TABLE, 1, KEYS, SCALE)
    assert_near(out, expected, torch.half)


def test_a_slot_beyond_the_cache_is_refused_before_anything_is_written():
    key, cache = npu(normal(2, KEY_HEADS, WIDTH), caches()[0])
    before = cache.clone()
    with pytest.raises(foothill.LimitError, match="slot 80 is beyond the 80 slots"):
        torch_npu.npu_scatter_pa_cache(key, int32([0, 80]).npu(), key_cache=cache)
    assert torch.equal(cache, before)
    with pytest.raises(RuntimeError, match="does not fit key_cache"):  # NZ is the default.
        torch_npu.npu_scatter_pa_kv_cache(key, key, cache, cache, int32([0, 1]).npu())
