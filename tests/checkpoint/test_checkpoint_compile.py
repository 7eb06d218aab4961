"""Under torch.compile a checkpoint runs eagerly between graphs, or is refused."""

from contextlib import nullcontext

import pytest
import torch
from checkpoint_support import assert_identical, leaf
from torch import nn

from foothill.checkpoint import checkpoint, checkpoint_exclude_wrapper, checkpoint_wrapper


@pytest.fixture(autouse=True)
def _fresh_compiler():
    yield
    torch.compiler.reset()


class CountedLinear(nn.Linear):
    calls = 0

    def forward(self, x):
        self.calls += 1
        return super().forward(x)


def compiled(function, **options):
    return torch.compile(function, backend="aot_eager", **options)


def make_block():
    return nn.Sequential(nn.Tanh(), checkpoint_exclude_wrapper(CountedLinear(4, 4)), nn.Dropout())


def gradients(run, x):
    torch.manual_seed(1)
    return torch.autograd.grad(run(x).sin().sum(), x)


@pytest.mark.parametrize(
    "arrange",
    [
        lambda block: compiled(lambda x: gradients(checkpoint_wrapper(block), x)),
        lambda block: lambda x: gradients(compiled(checkpoint_wrapper(block)), x),
        lambda block: lambda x: gradients(checkpoint_wrapper(compiled(block)), x),
    ],
    ids=["around forward and backward", "around the checkpoint", "inside the checkpoint"],
)
def test_gradients_are_right_and_the_region_runs_once(arrange):
    block, x = make_block(), leaf(8, 4)
    actual = arrange(block)(x)
    assert block[1].calls == 1
    assert_identical(actual, gradients(block, x))


@pytest.mark.slow
def test_inductor_inside_and_around_a_checkpoint():
    block, x = make_block()[:2].append(nn.SiLU()), leaf(8, 4)
    actual = gradients(torch.compile(checkpoint_wrapper(torch.compile(block))), x)
    assert block[1].calls == 1
    torch.testing.assert_close(actual, gradients(block, x))


def test_dropped_output_inside_compiled_code():
    first = checkpoint_exclude_wrapper(nn.Linear(4, 4), save_output=False)
    second = checkpoint_exclude_wrapper(nn.Linear(4, 4))

    def block(x):
        return second(first(x.sin())).sin()

    x = leaf(8, 4)
    assert_identical(gradients(checkpoint_wrapper(compiled(block)), x), gradients(block, x))
    with pytest.raises(RuntimeError, match=r"region 1 \(Linear\) was dropped"):
        gradients(checkpoint_wrapper(compiled(lambda x: first(x).sin())), x)


def test_compiled_region():
    linear, x = nn.Linear(4, 4), leaf(8, 4)
    region = checkpoint_exclude_wrapper(compiled(linear))
    actual = gradients(checkpoint_wrapper(lambda x: region(x.sin()).sin()), x)
    assert_identical(actual, gradients(lambda x: linear(x.sin()).sin(), x))


def test_many_checkpoints_do_not_recompile():
    model = nn.Sequential(*(checkpoint_wrapper(make_block()) for _ in range(12)))
    x = leaf(8, 4)
    with torch._dynamo.config.patch(error_on_recompile=True):
        assert_identical(gradients(compiled(model), x), gradients(model, x))


def test_region_outside_a_checkpoint_does_not_break_the_graph():
    block, x = make_block(), leaf(8, 4)
    assert_identical(gradients(compiled(block, fullgraph=True), x), gradients(block, x))


def test_fullgraph_is_refused_with_the_reason():
    with pytest.raises(torch._dynamo.exc.Unsupported, match=r"foothill\.checkpoint runs eagerly"):
        compiled(checkpoint_wrapper(make_block()), fullgraph=True)(leaf(8, 4))


@pytest.mark.parametrize(
    "option",
    [
        {"swap_inputs": True},
        {"context_fn": lambda: (nullcontext(), nullcontext())},
        {"use_reentrant": True},
    ],
    ids=lambda option: next(iter(option)),
)
def test_refused_option(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        compiled(lambda x: checkpoint(torch.sin, x, **option))(leaf(3))


def test_wrapped_method_outside_a_checkpoint_does_not_break_the_graph():
    linear, x = nn.Linear(4, 4), leaf(8, 4)
    region = checkpoint_exclude_wrapper(linear.forward)
    assert_identical(gradients(compiled(region, fullgraph=True), x), gradients(linear, x))


def test_functional_call_in_compiled_code():
    block, x, values = make_block(), leaf(8, 4), {"1.weight": torch.randn(4, 4)}
    block.append(nn.Linear(4, 4, bias=False)).append(nn.Tanh())
    values["3.weight"] = torch.randn(4, 4)

    def call(module):
        return lambda x: torch.func.functional_call(module, values, x)

    actual = gradients(compiled(call(checkpoint_wrapper(block))), x)
    assert_identical(actual, gradients(call(block), x))
