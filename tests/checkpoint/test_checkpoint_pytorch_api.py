"""torch.utils.checkpoint on npu."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F
from checkpoint_support import assert_identical, leaf, watch
from torch import nn
from torch.utils.checkpoint import (
    CheckpointError,
    CheckpointPolicy,
    SelectiveCheckpointContext,
    checkpoint,
    checkpoint_sequential,
    create_selective_checkpoint_contexts,
    detach_variable,
    set_checkpoint_debug_enabled,
)

aten = torch.ops.aten
both_kinds = pytest.mark.parametrize("reentrant", [True, False], ids=["reentrant", "non-reentrant"])


@pytest.fixture
def x():
    return leaf(4, 4, device="npu")


def selective(function, x, policy, **options):
    contexts = partial(create_selective_checkpoint_contexts, policy, **options)
    return checkpoint(function, x, use_reentrant=False, context_fn=contexts)


def gradient(output, x):
    x.grad = None
    output.sum().backward()
    return x.grad


@both_kinds
@pytest.mark.parametrize("device", ["npu:0", "npu:1"])
def test_random_state_is_replayed_and_then_restored(reentrant, device):
    def step(run):
        torch.manual_seed(1)
        x = leaf(256, device=device)
        output = run(lambda x: F.dropout(x.sin(), 0.5) * torch.rand_like(x), x)
        between = torch.rand(4, device=device)
        return output, gradient(output, x), between, torch.rand(4, device=device)

    expected = step(lambda function, x: function(x))
    assert_identical(step(partial(checkpoint, use_reentrant=reentrant)), expected)


@both_kinds
def test_random_state_is_not_replayed_on_request(reentrant):
    x = torch.ones(64, device="npu", requires_grad=True)
    noise = checkpoint(
        lambda x: x * torch.rand_like(x), x, use_reentrant=reentrant, preserve_rng_state=False
    )
    assert not torch.equal(gradient(noise, x), noise)


@both_kinds
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_is_replayed(reentrant, dtype, x):
    linear, dtypes = nn.Linear(4, 4).npu(), []

    def block(x):
        hidden = linear(x)
        dtypes.append(hidden.dtype)
        return hidden.sin()

    with torch.autocast("npu", dtype):
        plain, output = block(x), checkpoint(block, x, use_reentrant=reentrant)
    assert_identical(gradient(output, x), gradient(plain, x))
    assert dtypes == [dtype] * 3


@both_kinds
def test_checkpoint_sequential(reentrant, x):
    model = nn.Sequential(*(nn.Sequential(nn.Linear(4, 4), nn.Tanh()) for _ in range(4))).npu()
    output = checkpoint_sequential(model, 2, x, use_reentrant=reentrant)
    assert_identical(gradient(output, x), gradient(model(x), x))


def test_reentrant_checkpoint_works_again_after_an_error(x):
    with pytest.raises(RuntimeError, match=r"incompatible with \.grad\(\)"):
        torch.autograd.grad(checkpoint(torch.exp, x, use_reentrant=True).sum(), x)
    assert_identical(gradient(checkpoint(torch.exp, x, use_reentrant=True), x), x.exp())


@pytest.mark.parametrize(
    ("switch", "argument", "traced"),
    [(None, False, False), (None, True, True), (True, False, True), (False, True, False)],
)
def test_debug_switch_overrides_the_argument_when_a_replay_differs(switch, argument, traced, x):
    rows = iter([4, 2])
    with set_checkpoint_debug_enabled(switch):
        output = checkpoint(lambda x: x[: next(rows)].sin(), x, use_reentrant=False, debug=argument)
    with pytest.raises(CheckpointError) as caught:
        output.sum().backward()
    assert ("Operations executed during recomputation" in str(caught.value)) == traced
    assert "npu" in str(caught.value.__cause__ if traced else caught.value)


class TestDetachVariable:
    def test_keeps_device_and_requires_grad_and_passes_other_values(self, x):
        inputs = x * 2, torch.ones(2, device="npu:1"), "text", None
        computed, constant, *others = detach_variable(inputs)
        assert (computed.device, computed.requires_grad, computed.grad_fn) == (x.device, True, None)
        assert computed.data_ptr() == inputs[0].data_ptr()
        assert (constant.device, constant.requires_grad) == (torch.device("npu:1"), False)
        assert others == ["text", None]

    def test_refuses_anything_but_a_tuple(self, x):
        with pytest.raises(RuntimeError, match="Only tuple of tensors is supported"):
            detach_variable([x])


class TestSelective:
    @pytest.mark.parametrize("policy", CheckpointPolicy)
    @pytest.mark.needs_torch("policy_sees_output")
    def test_each_policy_gives_the_gradient_and_only_saving_holds_memory(self, policy, x):
        def block(x):
            return (x @ x).sin().sum()

        def choose(context, operator, *args):
            if operator is not aten.mm.default:
                return CheckpointPolicy.PREFER_RECOMPUTE
            products.append(watch(context.op_output))
            return policy

        products = []
        output = selective(block, x, choose)
        saves = policy in (CheckpointPolicy.MUST_SAVE, CheckpointPolicy.PREFER_SAVE)
        assert [product.expired() for product in products] == [not saves]
        assert_identical(gradient(output, x), gradient(block(x), x))

    @pytest.mark.needs_torch("policy_sees_output")
    def test_policy_sees_each_output_on_the_device_and_only_in_forward(self, x):
        seen = []

        def policy(context, operator, *args):
            seen.append((type(context), context.is_recompute, operator, context.op_output.clone()))
            return CheckpointPolicy.PREFER_RECOMPUTE

        selective(lambda x: x.sin().cos(), x, policy).sum().backward()
        assert [entry[:3] for entry in seen] == [
            (SelectiveCheckpointContext, False, aten.sin.default),
            (SelectiveCheckpointContext, False, aten.cos.default),
        ]
        assert_identical([entry[3] for entry in seen], [x.sin(), x.sin().cos()])

    @pytest.mark.needs_torch("policy_sees_output")
    def test_context_holds_what_it_is_given(self, x):
        context = SelectiveCheckpointContext(is_recompute=False, op_output=x)
        assert context.op_output is x
        assert not context.is_recompute

    @pytest.mark.needs_torch("policy_sees_output")
    def test_policy_with_state(self, x):
        outputs = []

        def every_other(context, operator, *args):
            outputs.append(watch(context.op_output))
            return len(outputs) % 2 == 1

        def block(x):
            return x.sin().sin().sin().sin().sum()

        output = selective(block, x, every_other)
        assert [storage.expired() for storage in outputs[:4]] == [False, True, False, True]
        assert_identical(gradient(output, x), gradient(block(x), x))

    @pytest.mark.parametrize(
        ("policy", "error"), [([aten.mm], ValueError), ([2], ValueError), ("mm", TypeError)]
    )
    def test_bad_policy(self, policy, error, x):
        with pytest.raises(error, match=r"OpOverload|either a function or a list"):
            selective(torch.sin, x, policy)

    @pytest.mark.parametrize(
        ("block", "saved"),
        [
            (lambda x: torch.mul(*torch.var_mean(x, 0)), aten.var_mean.correction),
            (lambda x: (x * x.detach().sum().item()).sin(), aten._local_scalar_dense.default),
            (lambda x: x.view(-1).sin() * x.long().view(-1), aten.view.default),
        ],
        ids=["two outputs", "a number", "an integer view"],
    )
    def test_kinds_of_saved_output(self, block, saved, x):
        assert_identical(gradient(selective(block, x, [saved]), x), gradient(block(x), x))

    def test_size_queries_of_a_subclass_bypass_the_policy(self, x):
        class DispatchesSizes(torch.Tensor):
            def __new__(cls, inner):
                wrapper = cls._make_wrapper_subclass(
                    cls, inner.shape, device=inner.device, dispatch_sizes_strides_policy="sizes"
                )
                wrapper.inner = inner
                return wrapper

            @classmethod
            def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
                queries.append(func)
                return func(args[0].inner, *args[1:])

        queries, asked = [], []
        sized = DispatchesSizes(x.detach())
        output = selective(
            lambda x: (x * sized.size(0)).sin(), x, lambda _, op, *args: asked.append(op) or True
        )
        assert queries
        assert asked == [aten.mul.Tensor, aten.sin.default]
        assert_identical(gradient(output, x), (x * 4).cos() * 4)

    @pytest.mark.usefixtures("no_cyclic_gc")
    @pytest.mark.parametrize("backward", [True, False])
    def test_cache_dies_after_backward_or_with_the_graph(self, backward, x):
        products = []

        def block(x):
            product = x @ x
            products.append(watch(product))
            return product.sin()

        output = selective(block, x, [aten.mm.default])
        assert not products[0].expired()
        if backward:
            output.sum().backward()
        else:
            del output
        assert products[0].expired()

    def test_changed_cache_entry_is_refused_unless_allowed(self, x):
        def block(x):
            return x.sin().mul_(1).cos()

        with pytest.raises(RuntimeError, match="has been mutated"):
            selective(block, x, [aten.sin.default]).sum().backward()
        output = selective(block, x, [aten.sin.default], allow_cache_entry_mutation=True)
        assert_identical(gradient(output, x), gradient(block(x), x))

    def test_second_backward_is_refused(self, x):
        loss = selective(lambda x: x.sin().cos(), x, [aten.sin.default]).sum()
        loss.backward(retain_graph=True)
        with pytest.raises(RuntimeError, match="backward an extra time"):
            loss.backward()
