"""npu_fusion_attention and its gradient, against the formula in float64."""

import functools
import itertools
import sys

import fused_formulas as formulas
import pytest
import torch
import torch_npu
from fused_cases import assert_near, gradients, on_cpu_in_float64
from fused_formulas import excluded_by
from torch_npu import npu_fusion_attention, npu_fusion_attention_grad

# From BNSD to each layout.
LAYOUTS = {
    "BNSD": lambda x: x,
    "BSND": lambda x: x.transpose(1, 2),
    "BSH": lambda x: x.transpose(1, 2).flatten(2),
    "sbh": lambda x: x.permute(2, 0, 1, 3).flatten(2),
}
PREFIXES = [3, 0]


def operands(queries=5, keys=7, *, batch=2, heads=4, key_heads=2, value_width=8):
    shapes = [(heads, queries, 8), (key_heads, keys, 8), (key_heads, keys, value_width)]
    return [torch.randn(batch, *shape).npu().requires_grad_() for shape in shapes]


@functools.cache
def compressed_mask(mode):
    mask = torch.ones(2048, 2048, dtype=torch.bool).triu(1)
    if mode == 6:
        mask = torch.cat([mask, (torch.arange(2048) >= 1024).expand(1024, -1)])
    return mask


def exclusions(mode, queries, keys, prefix, pre=2, next=1):
    shift = keys - queries
    keeps = {
        0: lambda i, j: (i - pre <= j) & (j <= i + next),
        1: lambda i, j: (i + j) % 3 != 0,
        2: lambda i, j: j <= i,
        3: lambda i, j: j <= i + shift,
        4: lambda i, j: (i + shift - pre <= j) & (j <= i + shift + next),
        5: lambda i, j: (j <= i + shift) | (j < prefix),
        6: lambda i, j: (j <= i + shift) | (j < prefix),
    }
    return excluded_by(keeps[mode], queries, keys)


def check(results, arguments, expected, exact, layout="BNSD"):
    result, *statistics = expected
    assert_near(results[0], LAYOUTS[layout](result))
    assert_near(results[1:3], [each.expand(-1, -1, -1, 8) for each in statistics])
    assert_near(gradients(results[0], arguments), gradients(LAYOUTS[layout](result), exact))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("key_heads", "value_width"), [(4, 8), (2, 6), (1, 8)])
def test_each_layout_with_grouped_heads_and_narrower_values(layout, key_heads, value_width):
    arguments = operands(key_heads=key_heads, value_width=value_width)
    exact = on_cpu_in_float64(arguments)
    results = npu_fusion_attention(*map(LAYOUTS[layout], arguments), 4, layout, scale=0.3)
    check(results, arguments, formulas.attention(*exact, scale=0.3), exact, layout)
    assert results[3].shape == (0,) and results[4:] == (0, 0, 2 * 4 * 5 * 7)


@pytest.mark.parametrize("mode", range(7))
@pytest.mark.parametrize(("queries", "keys"), [(6, 6), (1, 7), (7, 4), (290, 300), (300, 140)])
def test_each_sparse_mode(mode, queries, keys):
    arguments = operands(queries, keys)
    exact = on_cpu_in_float64(arguments)
    excluded = torch.stack([exclusions(mode, queries, keys, each) for each in PREFIXES])[:, None]
    results = npu_fusion_attention(
        *arguments,
        4,
        "BNSD",
        atten_mask=(excluded if mode in (0, 1, 5) else compressed_mask(mode)).npu(),
        scale=0.3,
        sparse_mode=mode,
        pre_tockens=2,
        next_tockens=1,
        prefix=PREFIXES,
    )
    check(results, arguments, formulas.attention(*exact, scale=0.3, excluded=excluded), exact)


@pytest.mark.parametrize(("pre", "next"), [(-1, 3), (3, -1), (sys.maxsize, 0), (0, sys.maxsize)])
def test_a_band_may_lie_off_the_diagonal_or_have_no_end(pre, next):
    arguments = operands()
    exact = on_cpu_in_float64(arguments)
    mask = compressed_mask(4).npu()
    results = npu_fusion_attention(
        *arguments, 4, "BNSD", atten_mask=mask, sparse_mode=4, pre_tockens=pre, next_tockens=next
    )
    excluded = exclusions(4, 5, 7, 0, min(pre, 99), min(next, 99))
    check(results, arguments, formulas.attention(*exact, excluded=excluded), exact)


def test_without_a_mask_the_mode_and_the_window_mean_nothing():
    arguments = operands()
    results = npu_fusion_attention(*arguments, 4, "BNSD", sparse_mode=3, next_tockens=0)
    assert_near(results[0], formulas.attention(*on_cpu_in_float64(arguments))[0])


@pytest.mark.parametrize("shape", [(5, 7), (1, 1, 5, 7), (2, 1, 5, 7), (2, 4, 5, 7)])
@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8])
def test_each_shape_of_mask_with_a_row_that_sees_nothing(shape, dtype):
    arguments = operands()
    exact = on_cpu_in_float64(arguments)
    excluded = (torch.rand(shape) < 0.4).index_fill(-2, torch.tensor(2), True)
    results = npu_fusion_attention(*arguments, 4, "BNSD", atten_mask=excluded.to("npu", dtype))
    check(results, arguments, formulas.attention(*exact, excluded=excluded), exact)
    assert not results[0][:, :, 2].any()


@pytest.mark.parametrize("shape", [(2, 4, 130, 7), (1, 4, 130, 7), (2, 4, 1, 7)])
def test_the_bias_is_scaled_and_the_sink_is_not(shape):
    extras = [torch.randn(each).npu().requires_grad_() for each in (shape, 4)]
    arguments = [*operands(130), *extras]
    exact = on_cpu_in_float64(arguments)
    mask = compressed_mask(3).npu()
    results = npu_fusion_attention(
        *arguments[:3], 4, "BNSD", extras[0], None, mask, 0.3, sparse_mode=3, sink=extras[1]
    )
    expected = formulas.attention(
        *exact[:3], scale=0.3, excluded=exclusions(3, 130, 7, 0), pse=exact[3], sink=exact[4]
    )
    check(results, arguments, expected, exact)


def test_long_keys_are_taken_a_few_heads_at_a_time():
    arguments = operands(130, 3000, batch=1, heads=6, key_heads=3)
    exact = on_cpu_in_float64(arguments)
    results = npu_fusion_attention(*arguments, 6, "BNSD", scale=0.3)
    check(results, arguments, formulas.attention(*exact, scale=0.3), exact)


@pytest.mark.parametrize("mode", [None, 1, 2, 3, 4, 6])
@pytest.mark.parametrize("softmax_layout", ["", "TND"])
def test_packed_sequences_attend_apart(mode, softmax_layout):
    query_ends, key_ends, prefixes = [3, 3, 140, 142], [5, 5, 150, 152], [3, 0, 20, 1]
    arguments = operands(142, 152, batch=1)
    exact = on_cpu_in_float64(arguments)
    mask = exclusions(1, 137, 145, 0) if mode == 1 else compressed_mask(mode)
    results = npu_fusion_attention(
        *(each[0].transpose(0, 1) for each in arguments),
        4,
        "TND",
        atten_mask=mode and mask.npu(),
        scale=0.3,
        sparse_mode=mode or 0,
        pre_tockens=2,
        next_tockens=1,
        prefix=[*prefixes, 0],
        actual_seq_qlen=[*query_ends, 0],  # A zero at the end stands for an unused row.
        actual_seq_kvlen=[*key_ends, 0],
        softmax_layout=softmax_layout,
    )
    parts = []
    spans = itertools.pairwise([0, *query_ends]), itertools.pairwise([0, *key_ends])
    for (a, b), (c, d), prefix in zip(*spans, prefixes, strict=True):
        if a < b:
            pieces = exact[0][:, :, a:b], exact[1][:, :, c:d], exact[2][:, :, c:d]
            excluded = mode and exclusions(mode, b - a, d - c, prefix)
            parts.append(formulas.attention(*pieces, scale=0.3, excluded=excluded))
    expected = torch.cat([part[0][0].transpose(0, 1) for part in parts])
    assert_near(results[0], expected)
    assert_near(gradients(results[0], arguments), gradients(expected, exact))
    for index in (1, 2):
        # By default, each sequence's part of a statistic is stored head by head.
        pieces = [part[index][0].transpose(0, 1 if softmax_layout else 0) for part in parts]
        statistic = torch.cat([piece.flatten() for piece in pieces])
        assert_near(results[index], statistic.view(142, 4, 1).expand(-1, -1, 8))


def test_ring_attention_gets_gradients_for_a_part_of_the_keys_from_the_whole_statistics():
    arguments = operands(5, 8)
    query, key, value = (each.detach() for each in arguments)
    result, maximum, total = npu_fusion_attention(*arguments, 4, "BNSD")[:3]
    incoming = torch.randn_like(result)
    whole = {"softmax_max": maximum, "softmax_sum": total, "attention_in": result.detach()}
    first, second = (
        npu_fusion_attention_grad(query, keys, values, incoming, 4, "BNSD", **whole)
        for keys, values in zip(key.chunk(2, 2), value.chunk(2, 2), strict=True)
    )
    exact = on_cpu_in_float64(arguments)
    expected = torch.autograd.grad(formulas.attention(*exact)[0], exact, incoming.cpu().double())
    joined = [torch.cat([first[index], second[index]], 2) for index in (1, 2)]
    assert_near([first[0] + second[0], *joined], expected)
    assert first[3] is None and first[4].shape == (0,)


def kept_by_dropout(query, key, **options):
    """Shows the mask: with even scores, and values that are one-hot, the result is the factors."""
    keys = key.shape[2]
    key = key.new_zeros(*key.shape[:3], keys)
    value = torch.eye(keys, device="npu").expand_as(key)
    query = query.new_zeros(*query.shape[:3], keys)
    return npu_fusion_attention(query, key, value, 4, "BNSD", **options)[0].cpu() > 0


def test_dropout_uses_one_mask_forward_and_backward():
    arguments = operands(150, 141)
    exact = on_cpu_in_float64(arguments)
    torch.manual_seed(5)
    kept = kept_by_dropout(*arguments[:2], keep_prob=0.7)
    torch.manual_seed(5)
    window = {"sparse_mode": 4, "pre_tockens": 30, "next_tockens": 1}
    results = npu_fusion_attention(
        *arguments, 4, "BNSD", atten_mask=compressed_mask(4).npu(), keep_prob=0.7, **window
    )
    excluded = exclusions(4, 150, 141, 0, pre=30)
    expected = formulas.attention(*exact, excluded=excluded, factors=kept.double() / 0.7)
    check(results, arguments, expected, exact)
    assert results[4:6] == (5, 0)


def test_dropout_keeps_its_share_independently_in_every_row_head_and_call():
    query, key, _ = operands(150, 141)
    state = torch.get_rng_state()
    kept = torch.stack([kept_by_dropout(query, key, keep_prob=0.7) for _ in range(2)])
    assert kept.float().mean().item() == pytest.approx(0.7, abs=0.005)
    for dim in range(kept.dim()):
        agreement = (kept == kept.roll(1, dim)).float().mean().item()
        assert agreement == pytest.approx(0.7**2 + 0.3**2, abs=0.01)
    assert torch.equal(torch.get_rng_state(), state)


def test_causal_attention_over_8192_tokens_never_holds_its_scores(python):
    growth = python(
        """
        import torch, torch_npu

        def step(tokens):
            x = torch.ones(1, 1, tokens, 8, device="npu", requires_grad=True)
            result = torch_npu.npu_fusion_attention(
                x, x, x, 1, "BNSD", atten_mask=mask, sparse_mode=2
            )
            result[0].backward(x.detach())
            # Not ru_maxrss, which starts at the peak of the process that ran this one.
            return int(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]) * 1024

        mask = torch.ones(2048, 2048, dtype=torch.bool, device="npu").triu_(1)
        before = step(16)
        print(step(8192) - before)
        """
    )
    assert 0 < int(growth.stdout) < 8192 * 8192 * 4 / 4


@pytest.mark.parametrize("is_given", [False, True])
def test_the_generated_mask_is_the_one_that_attention_drops_by(is_given):
    query, key, value = (torch.randn(2, 3, 10, 8) for _ in range(3))
    packed = torch_npu._npu_dropout_gen_mask(query.npu(), [2, 3, 10, 10], 0.25, 7, 0)
    assert packed.shape == (80,)
    kept = ((packed.cpu()[:, None] >> torch.arange(8)) & 1).flatten()[:600].view(2, 3, 10, 10)
    assert 0.68 < kept.float().mean() < 0.82
    torch.npu.manual_seed(1 if is_given else 7)
    given = {"dropout_mask": packed, "seed": 7} if is_given else {}
    tensors = query.npu(), key.npu(), value.npu()
    result = torch_npu.npu_fusion_attention(*tensors, 3, "BNSD", keep_prob=0.75, **given)
    expected = ((query @ key.mT).softmax(-1) * kept / 0.75) @ value
    torch.testing.assert_close(result[0].cpu(), expected, atol=1e-5, rtol=1e-5)
    assert result[4] == 7


def test_packed_sequences_have_their_bits_of_the_mask_one_after_another():
    query, key, value = (torch.randn(7, 2, 8) for _ in range(3))
    packed = torch_npu._npu_dropout_gen_mask(query.npu(), [2 * (9 + 16)], 0.25, 7, 0)
    kept = ((packed.cpu()[:, None] >> torch.arange(8)) & 1).flatten()[:50].split([18, 32])
    ends = {"actual_seq_qlen": [3, 7], "actual_seq_kvlen": [3, 7]}
    result = torch_npu.npu_fusion_attention(
        query.npu(), key.npu(), value.npu(), 2, "TND", keep_prob=0.75, dropout_mask=packed, **ends
    )[0]
    parts = (each.transpose(0, 1).split([3, 4], 1) for each in (result.cpu(), query, key, value))
    for ours, q, k, v, bits in zip(*parts, kept, strict=True):
        weights = (q @ k.mT).softmax(-1)
        torch.testing.assert_close(ours, (weights * bits.view_as(weights) / 0.75) @ v)
