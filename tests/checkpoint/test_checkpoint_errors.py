"""Whatever would make a replay wrong is an error, and an error leaves nothing behind."""

from contextlib import nullcontext, suppress

import pytest
import torch
from checkpoint_support import assert_identical, leaf
from torch import nn

from foothill.checkpoint import CheckpointError, checkpoint, checkpoint_wrapper, is_recomputing
from foothill.checkpoint import checkpoint_exclude_wrapper as exclude

INPLACE = "modified by an inplace operation"


class TestBadArguments:
    @pytest.mark.parametrize("wrapper", [checkpoint_wrapper, exclude])
    def test_module_must_be_callable(self, wrapper):
        with pytest.raises(ValueError, match=r"module must be .* callable, got int"):
            wrapper(3)

    def test_function_must_be_callable(self):
        with pytest.raises(ValueError, match=r"function must be .* callable, got Tensor"):
            checkpoint(leaf(3))

    @pytest.mark.parametrize(("value", "kind"), [(1, "int"), (None, "NoneType"), ("no", "str")])
    def test_save_output_must_be_a_bool(self, value, kind):
        with pytest.raises(ValueError, match=f"save_output must be a bool, got {kind}"):
            exclude(torch.sin, save_output=value)

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"early_stop": 1}, "early_stop must be a bool, got int"),
            ({"swap_inputs": "yes"}, "swap_inputs must be a bool, got str"),
            ({"preserve_rng_state": None}, "preserve_rng_state must be a bool"),
            ({"use_reentrant": True}, "use_reentrant=True is not supported"),
            ({"policy_fn": "mm"}, "policy_fn must be a callable or a list"),
            ({"context_fn": nullcontext()}, "context_fn must be a callable"),
        ],
    )
    def test_bad_option(self, options, message):
        with pytest.raises(ValueError, match=message):
            checkpoint(torch.sin, leaf(3), **options)
        with pytest.raises(ValueError, match=message):
            checkpoint_wrapper(nn.SiLU(), **options)

    def test_unknown_option(self):
        with pytest.raises(TypeError, match="group_swap"):
            checkpoint_wrapper(nn.SiLU(), group_swap=True)

    def test_context_fn_must_return_a_pair(self):
        with pytest.raises(ValueError, match="context_fn must return two context managers"):
            checkpoint(torch.sin, leaf(3), context_fn=nullcontext)


class TestInplaceChange:
    def test_of_a_kept_output(self, device):
        region = exclude(nn.Linear(3, 3).to(device))
        output = checkpoint(lambda x: region(x).mul_(2).sin(), leaf(3, device=device))
        with pytest.raises(CheckpointError, match=rf"output of .* 1 \(Linear\) has been {INPLACE}"):
            output.sum().backward()

    def test_of_a_tensor_that_a_region_saved(self, device):
        output = checkpoint(exclude(torch.exp), leaf(3, device=device)).add_(1)
        with pytest.raises(CheckpointError, match=rf"region 1 \(exp\) saved .* {INPLACE}"):
            output.sum().backward()

    @pytest.mark.parametrize("wrap", [exclude, lambda module: module], ids=["region", "recomputed"])
    def test_of_a_weight(self, wrap, device):
        linear = nn.Linear(3, 3).to(device)
        output = checkpoint(wrap(linear), leaf(2, 3, device=device))
        with torch.no_grad():
            linear.weight.add_(1)
        with pytest.raises(CheckpointError, match=INPLACE):
            output.sum().backward()

    def test_of_a_deferred_input_after_the_region(self, device):
        def block(x):
            hidden = x * 2
            return exclude(torch.sin)(hidden) * hidden.add_(1)

        with pytest.raises(CheckpointError, match=rf"region 1 \(sin\) saved .* {INPLACE}"):
            checkpoint(block, leaf(3, device=device)).sum().backward()

    @pytest.mark.parametrize("before", [torch.clone, exclude(torch.flatten, save_output=False)])
    def test_of_its_input_by_a_region(self, before):
        region = exclude(nn.ReLU(inplace=True))
        with pytest.raises(CheckpointError, match=rf"input of .* \(ReLU\) was {INPLACE}"):
            checkpoint(lambda x: region(before(x * 2)), leaf(3, 2))

    def test_of_its_input_by_the_function(self):
        with pytest.raises(
            CheckpointError, match=f"input of a checkpointed function was {INPLACE}"
        ):
            checkpoint(lambda x: x.mul_(2).sin(), leaf(3) * 2)

    def test_of_a_nested_input_before_backward(self, device):
        offset = torch.ones(3, device=device)
        output = checkpoint(
            lambda x, extra: (x + extra[0]).sin(), leaf(3, device=device), extra=[offset]
        )
        offset.add_(1)
        with pytest.raises(RuntimeError, match=INPLACE):
            output.sum().backward()

    def test_of_an_output_that_the_replay_does_not_need_is_fine(self):
        x = leaf(3)
        checkpoint(lambda x: exclude(torch.sin)(x * 2).add_(x), x).sum().backward()
        assert_identical(x.grad, 2 * (x * 2).cos() + 1)


@pytest.mark.parametrize(
    ("forward", "replay", "message"),
    [
        (torch.sin, exclude(torch.sin), "No cached forward output for excluded region sin"),
        (exclude(torch.sin), exclude(torch.cos), r"forward pass called excluded region 1 \(sin\)"),
        (exclude(torch.sin), torch.sin, "The replay saved a tensor where the forward pass called"),
        (torch.sin, torch.neg, "The replay ended where the forward pass saved a tensor"),
        (torch.sin, lambda x: x.sin().sin(), "saved a tensor where the forward pass ended"),
        (torch.sin, lambda x: x[:1].sin(), r"\[2, 2\].* in the forward pass and is .*\[1, 2\]"),
        (exclude(torch.sin), lambda x: exclude(torch.sin)(1.0), "did not reproduce a tensor input"),
        (
            exclude(lambda x: x[0].sin()),
            lambda x: exclude(lambda _: 0)(x.t()),
            "changed its layout",
        ),
    ],
)
def test_replay_that_differs_from_forward(forward, replay, message):
    def block(x):
        return replay(x) if is_recomputing() else forward(x)

    with pytest.raises(CheckpointError, match=message):
        checkpoint(block, leaf(2, 2), early_stop=False).sum().backward()


class TestRollback:
    @pytest.mark.parametrize("failing_part", ["region", "block"])
    def test_wrapper_and_hooks_are_as_before_after_a_failed_forward(self, failing_part, device):
        def fail_in(part, x):
            if failures and part == failing_part:
                raise failures.pop()
            return x.sin()

        failures = [KeyError("once")]
        region = exclude(lambda x: fail_in("region", x.cos()))

        def block(x):
            return fail_in("block", region(x * 2))

        x = leaf(3, device=device)
        with pytest.raises(KeyError, match="once"):
            checkpoint(block, x)
        assert x.sin().grad_fn._saved_self is x
        expected = torch.autograd.grad(block(x).sum(), x)
        assert_identical(torch.autograd.grad(checkpoint(block, x).sum(), x), expected)

    def test_failed_replay_restores_the_random_state_and_can_be_retried(self, device):
        failures = [KeyError("once")]

        def block(x):
            hidden = exclude(torch.sin)(x * torch.rand_like(x))
            if is_recomputing() and failures:
                raise failures.pop()
            return hidden.sin()

        x = leaf(3, device=device)
        torch.manual_seed(1)
        expected = torch.autograd.grad(block(x).sum(), x), torch.rand(9).sum(), torch.rand_like(x)
        torch.manual_seed(1)
        output, drawn = checkpoint(block, x), torch.rand(9).sum()
        with pytest.raises(KeyError, match="once"):
            torch.autograd.grad(output, x, torch.ones_like(x))
        assert not is_recomputing()
        gradient = torch.autograd.grad(output, x, torch.ones_like(x))
        assert_identical((gradient, drawn, torch.rand_like(x)), expected)

    def test_tensor_that_escaped_a_failed_forward(self):
        escaped = []

        def block(x):
            escaped.append(exclude(torch.sin)(x * 2))
            raise KeyError("late")

        with pytest.raises(KeyError):
            checkpoint(block, leaf(3))
        with pytest.raises(CheckpointError, match="before recomputation"):
            escaped[0].sum().backward()

    def test_region_whose_exception_the_block_caught(self):
        def block(x):
            with suppress(TypeError):
                exclude(torch.mm)(x)
            return x.sin()

        with pytest.raises(CheckpointError, match=r"region 1 \(mm\), which had raised"):
            checkpoint(block, leaf(3)).sum().backward()

    def test_context_that_suppresses_an_exception(self):
        with pytest.raises(CheckpointError, match="suppressed an exception"):
            checkpoint(lambda: 1 / 0, context_fn=lambda: (suppress(Exception), nullcontext()))
