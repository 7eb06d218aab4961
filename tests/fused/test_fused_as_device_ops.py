"""A fused op is one kernel to streams, memory, graphs, autograd and the compilers."""

import pickle

import pytest
import torch
import torch_npu
from fused_cases import adam_w, gradients
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.checkpoint import checkpoint

import foothill


def dropped(query, key, value):
    return torch_npu.npu_fusion_attention(query, key, value, 2, "BNSD", keep_prob=0.5)[0]


def one_hot_values(tokens=16):
    """With these, attention's result is its probabilities after dropout."""
    query, key = torch.randn(2, 1, 2, tokens, tokens, device="npu")
    return query / 4, key, torch.eye(tokens, device="npu").repeat(1, 2, 1, 1).requires_grad_()


def test_the_checker_and_autograd_see_what_an_optimizer_writes():
    grad, *state = (torch.rand(4, device="npu") for _ in range(4))
    product = grad.clone().requires_grad_() * state[0]
    torch.npu.synchronize()
    adam_w(grad, *state)
    with torch.npu.stream(torch.npu.Stream()):
        grad.sum()
        with pytest.raises(foothill.RaceError, match="npu_apply_adam_w"):
            state[2].sum()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.sum().backward()


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
def test_the_checker_sees_only_the_elements_that_a_scatter_writes(dtype):
    cache, update = torch.zeros(4, 3, 8, device="npu"), torch.ones(2, 8, device="npu")
    first, second = torch.tensor([[[0, 1], [2, 2]], [[0, 2], [3, 0]]], dtype=dtype, device="npu")
    torch.npu.synchronize()
    torch_npu.npu_scatter_nd_update_(cache, first, update)
    with torch.npu.stream(torch.npu.Stream()):
        torch_npu.npu_scatter_nd_update_(cache, second, update)
        cache[2, :2].sum()
        with pytest.raises(foothill.RaceError, match="npu::npu_scatter_nd_update_"):
            cache[2, 2, 7:].sum()


def test_a_graph_steps_an_optimizer_on_each_replay_and_not_while_capturing():
    tensors = torch.rand(4, 5, device="npu")
    expected = tensors.clone()
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        adam_w(*tensors)
    for _ in range(2):
        graph.replay()
        adam_w(*expected)
    assert torch.equal(tensors, expected)


def test_a_capture_refuses_dropout_as_on_a_card():
    arguments = one_hot_values()
    with pytest.raises(RuntimeError, match="dropout"), torch.npu.graph(torch.npu.NPUGraph()):
        dropped(*arguments)


@pytest.mark.usefixtures("compiler")
@pytest.mark.parametrize(
    "backend", ["aot_eager", "npugraph_ex", pytest.param("inductor", marks=pytest.mark.slow)]
)
def test_compiled_dropout_draws_anew_and_keeps_its_mask_for_backward(backend):
    compiled = torch.compile(dropped, backend=backend, fullgraph=True)
    query, key, value = one_hot_values()
    masks = set()
    for _ in range(4):
        probabilities = compiled(query, key, value)
        (gradient,) = gradients(probabilities, [value])
        (expected,) = gradients(probabilities.detach() @ value, [value])
        torch.testing.assert_close(gradient, expected)
        masks.add(str(probabilities.eq(0).tolist()))
    assert len(masks) == 4


@pytest.mark.usefixtures("compiler")
def test_an_optimizer_and_a_format_cast_compile():
    def update(grad, *state):
        adam_w(torch_npu.npu_format_cast(grad, 2), *state)

    tensors = [torch.rand(5, device="npu") for _ in range(4)]
    expected = [each.clone() for each in tensors]
    torch.compile(update, backend="aot_eager", fullgraph=True, dynamic=True)(*tensors)
    update(*expected)
    torch.testing.assert_close(tensors, expected)


def test_a_traced_graph_survives_the_pickling_that_inductors_cache_does():
    x = torch.randn(4, device="npu")
    graph = make_fx(lambda x: torch_npu.npu_swiglu(x))(x)
    assert torch.equal(pickle.loads(pickle.dumps(graph))(x), torch_npu.npu_swiglu(x))


def test_checkpointing_recomputes_the_same_dropout_and_saves_nothing():
    query, key, value = one_hot_values()
    torch.manual_seed(1)
    expected = gradients(dropped(query, key, value), [value])
    torch.manual_seed(1)
    before = torch.npu.memory_allocated()
    result = checkpoint(dropped, query, key, value, use_reentrant=False)
    assert torch.npu.memory_allocated() - before < 2 * result.nbytes
    torch.testing.assert_close(gradients(result, [value]), expected, rtol=0, atol=0)


def test_a_graph_of_autograd_frees_what_it_saved_and_notices_changes_to_it():
    query, key, value = one_hot_values()
    before = torch.npu.memory_allocated()
    dropped(query, key, value)
    assert torch.npu.memory_allocated() == before
    result = dropped(query, key, value)
    assert result.grad_fn.name() == "NpuFusionAttentionBackward0"
    gradients(result, [value])
    with pytest.raises(RuntimeError, match="a second time"):
        gradients(result, [value])
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        gradients(dropped(query, key, value).mul_(2), [value])


def test_function_transforms_reach_the_gradient_and_forward_mode_is_refused():
    x = torch.randn(4, device="npu", requires_grad=True)
    expected = torch.autograd.grad(torch_npu.npu_swiglu(x).sum(), x)[0]
    assert torch.equal(torch.func.grad(lambda x: torch_npu.npu_swiglu(x).sum())(x), expected)
    with pytest.raises(NotImplementedError, match="forward AD"):
        torch.func.jvp(torch_npu.npu_swiglu, (x,), (x,))
