"""policy_fn, context_fn, early_stop and preserve_rng_state."""

from collections import Counter
from contextlib import contextmanager, nullcontext, suppress
from functools import partial

import pytest
import torch
from checkpoint_support import assert_identical, assert_matches_plain, leaf
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode
from torch.utils.checkpoint import create_selective_checkpoint_contexts, set_checkpoint_early_stop

from foothill.checkpoint import CheckpointPolicy, checkpoint, is_recomputing
from foothill.checkpoint import checkpoint_exclude_wrapper as exclude

MM = torch.ops.aten.mm.default


class OperatorCounter(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.counts[func, is_recomputing()] += 1
        return func(*args, **(kwargs or {}))


def keep_matmuls(context, operator, *args, **kwargs):
    return CheckpointPolicy.MUST_SAVE if operator is MM else CheckpointPolicy.PREFER_RECOMPUTE


@pytest.mark.parametrize(
    ("options", "replayed_matmuls"),
    [
        ({}, 1),
        ({"policy_fn": keep_matmuls}, 0),
        ({"policy_fn": [MM]}, 0),
        ({"context_fn": partial(create_selective_checkpoint_contexts, [MM])}, 0),
    ],
    ids=["none", "function", "list", "through context_fn"],
)
@pytest.mark.filterwarnings("error::FutureWarning")
def test_policy_keeps_operators_outside_the_regions(options, replayed_matmuls, device):
    def make_block(exclude):
        return lambda x, w: (exclude(lambda t: t.t() @ w)(x.sin()).cos() @ w).sin()

    inputs = [leaf(3, 3, device=device), leaf(3, 3, device=device)]
    with OperatorCounter() as counter:
        assert_matches_plain(make_block, inputs, **options)
    assert counter.counts[MM, True] == replayed_matmuls


def test_region_is_hidden_from_the_policy_but_not_from_other_modes():
    asked, counter = [], OperatorCounter()
    checkpoint(
        lambda x: exclude(torch.mm)(x, x).sin(),
        leaf(2, 2),
        policy_fn=lambda context, operator, *args: asked.append(operator) or False,
        context_fn=lambda: (counter, nullcontext()),
    )
    assert asked == [torch.ops.aten.sin.default]
    assert counter.counts[MM, False] == 1


def test_user_contexts_run_inside_the_policy_and_again_for_each_replay():
    events = []

    @contextmanager
    def logged(name):
        events.append((f"enter {name}", is_recomputing(), bool(_get_current_dispatch_mode())))
        yield
        events.append((f"exit {name}", is_recomputing(), bool(_get_current_dispatch_mode())))

    loss = checkpoint(
        torch.sin,
        leaf(()),
        policy_fn=[MM],
        context_fn=lambda: (logged("forward"), logged("replay")),
    )
    loss.backward(retain_graph=True)
    loss.backward()
    assert events == [
        ("enter forward", False, True),
        ("exit forward", False, True),
        *[("enter replay", True, True), ("exit replay", True, True)] * 2,
    ]


@pytest.mark.parametrize(
    ("early_stop", "override", "ends"),
    [
        (True, None, 1),
        (False, None, 2),
        (True, False, 2),
        pytest.param(False, True, 1, marks=pytest.mark.needs_torch("early_stop_override")),
    ],
)
def test_early_stop_and_pytorchs_global_switch(early_stop, override, ends):
    reached = []

    def block(x):
        output = exclude(torch.sin)(x * 2) + 1
        reached.append(True)
        return output

    x = leaf(3)
    with set_checkpoint_early_stop(override):
        output = checkpoint(block, x, early_stop=early_stop)
    output.sum().backward()
    assert len(reached) == ends
    assert_identical(x.grad, 2 * (x * 2).cos())


def test_function_that_swallows_the_early_stop():
    def block(x):
        with suppress(Exception):
            x = x.sin()
        return exclude(torch.neg)(x)

    assert_matches_plain(lambda exclude: block, [leaf(3)])


@pytest.mark.parametrize("preserve", [True, False])
def test_preserve_rng_state(preserve, device):
    x = torch.ones(64, device=device, requires_grad=True)
    noise = checkpoint(lambda x: x * torch.rand_like(x), x, preserve_rng_state=preserve)
    noise.sum().backward()
    assert torch.equal(x.grad, noise) == preserve
