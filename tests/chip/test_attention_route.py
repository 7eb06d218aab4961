"""scaled_dot_product_attention takes the card's route, with its checks and its memory."""

import pytest
import torch
import torch.nn.functional as F
import torch_npu
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.testing import assert_close

import foothill

attend = F.scaled_dot_product_attention
FUSED = "NpuFusionAttentionV3Backward0"
SEEN = torch.arange(35).view(5, 7) % 3 != 0


def operands(heads=4, key_heads=4, width=8, value_width=None, batch=(2,), dtype=torch.float32):
    shapes = [(heads, 5, width), (key_heads, 7, width), (key_heads, 7, value_width or width)]
    return [torch.randn(*batch, *shape).to(dtype).npu().requires_grad_() for shape in shapes]


def with_gradients(tensors, **options):
    result = attend(*tensors, **options)
    weights = torch.linspace(-1, 1, result.numel()).view(result.shape).to(result)
    return result, *torch.autograd.grad(result, tensors, weights)


@pytest.mark.parametrize(
    ("shapes", "options", "why_not_fused"),
    [
        ({}, {}, None),
        ({}, {"is_causal": True, "scale": 0.3}, None),
        ({}, {"attn_mask": SEEN}, None),
        ({}, {"attn_mask": SEEN[:2].view(2, 1, 1, 7)}, None),
        ({}, {"attn_mask": SEEN & SEEN[:, :1]}, None),
        ({"key_heads": 2}, {"enable_gqa": True, "is_causal": True}, None),
        ({"value_width": 4}, {"is_causal": True}, None),
        ({}, {"attn_mask": SEEN.float()}, "the mask is not bool"),
        ({"width": 6}, {"attn_mask": SEEN}, "no multiple of 4"),
        ({"width": 516}, {}, "wider than 512"),
        ({"batch": ()}, {}, "four dimensions"),
    ],
)
def test_each_route_follows_the_formula(shapes, options, why_not_fused, reported):
    tensors = operands(**shapes)
    exact = [each.detach().cpu().double().requires_grad_() for each in tensors]
    mask = options.get("attn_mask")
    wide_mask = mask.double() if mask is not None and mask.is_floating_point() else mask
    with sdpa_kernel(SDPBackend.MATH):
        expected = with_gradients(exact, **options | {"attn_mask": wide_mask})
    results = with_gradients(
        tensors, **options | {"attn_mask": None if mask is None else mask.npu()}
    )
    assert_close([each.cpu().double() for each in results], expected, atol=3e-5, rtol=1e-4)
    assert results[0].is_contiguous()
    assert (results[0].grad_fn.name() == FUSED) == (why_not_fused is None)
    assert ("plain formula" in reported()) == bool(why_not_fused)
    assert (why_not_fused or "") in reported()


def test_fewer_heads_of_key_need_no_flag(reported):
    tensors = operands(key_heads=2)
    assert torch.equal(attend(*tensors), attend(*tensors, enable_gqa=True))
    assert "without enable_gqa" in reported()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"attn_mask": SEEN.float()}, "attn_mask dtype to be bool or to match query dtype"),
        ({"attn_mask": SEEN, "is_causal": True}, "should be none when is_causal is true"),
        ({"dropout_p": 1.0}, "keep_prob value must be in range"),
    ],
)
def test_what_the_card_refuses(options, words, limits):  # The first is sgl-project/sglang#24798.
    tensors = operands(dtype=torch.bfloat16)
    moved = {name: x.npu() if torch.is_tensor(x) else x for name, x in options.items()}
    with pytest.raises(foothill.LimitError, match=words):
        attend(*tensors, **moved)
    limits("warn")
    with pytest.warns(foothill.LimitWarning, match=words):
        result = attend(*tensors, **moved)
    expected = attend(*(each.cpu().float() for each in tensors), **options)
    assert_close(result.cpu(), expected.bfloat16())


def test_only_a_float_mask_makes_it_hold_the_scores():
    x = torch.randn(1, 8, 256, 4, device="npu", requires_grad=True)
    scores = 8 * 256 * 256 * 4

    def held(**options):
        before = torch.npu.memory_allocated()
        result = attend(x, x, x, **options)
        return result.requires_grad and torch.npu.memory_allocated() - before

    assert held(attn_mask=x.new_ones(256, 256, dtype=torch.bool)) < scores / 4
    assert held(attn_mask=x.new_zeros(256, 256)) > scores
    assert held(is_causal=True) - held() >= 2048 * 2048


def test_the_choice_of_a_backend_counts_only_in_the_compatible_implementation(compatible_impl):
    with sdpa_kernel(SDPBackend.MATH):
        assert attend(*operands()).grad_fn.name() == FUSED
        compatible_impl()
        assert attend(*operands()).grad_fn.name() != FUSED
    assert attend(*operands()).grad_fn.name() == FUSED
    assert attend(*operands(width=260)).grad_fn.name() != FUSED


def test_no_graph_names_an_op_of_the_cpus():
    def step(*tensors):
        return with_gradients(tensors, is_causal=True)

    code = make_fx(step, tracing_mode="symbolic")(*operands()).code
    assert "npu_fusion_attention_v3" in code and "npu_fusion_attention_grad_v3" in code
    batched = make_fx(torch.vmap(attend))(*(each.detach()[None] for each in operands())).code
    assert "for_cpu" not in code + batched


def test_dropout_is_the_same_in_backward_and_in_a_replay():
    query, key, _ = operands()
    identity = torch.eye(7, 8).expand(2, 4, 7, 8).npu().requires_grad_()

    def step():
        weights = attend(query, key, identity, dropout_p=0.5)
        return weights, *torch.autograd.grad(weights.sum(), identity)

    torch.manual_seed(0)
    weights, gradient = (each.detach() for each in step())
    kept = weights[..., :7] != 0
    assert 0.3 < kept.float().mean() < 0.7
    assert_close(weights[..., :7], attend(query, key, identity).detach()[..., :7] * kept * 2)
    assert_close(gradient[..., 0], weights.sum(2)[..., :7])
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        replayed = step()
    torch.manual_seed(0)
    graph.replay()
    assert_close(replayed, (weights, gradient), rtol=0, atol=0)


def test_version_3_takes_lengths_as_tensors_on_the_host():
    x = torch.randn(7, 2, 8).npu().requires_grad_()

    def run(op, ends):
        results = op(x, x, x, 2, "TND", actual_seq_qlen=ends, actual_seq_kvlen=ends)
        return *results[:3], torch.autograd.grad(results[0].sum(), x)

    ends = torch.tensor([3, 7], dtype=torch.int32)
    expected = run(torch_npu.npu_fusion_attention, [3, 7])
    assert_close(run(torch_npu.npu_fusion_attention_v3, ends), expected, rtol=0, atol=0)
    with pytest.raises(RuntimeError, match="must be on CPU"):
        run(torch_npu.npu_fusion_attention_v3, ends.npu())
