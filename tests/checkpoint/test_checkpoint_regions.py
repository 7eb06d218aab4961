"""What an excluded region runs, keeps and returns."""

from collections import OrderedDict, namedtuple
from dataclasses import dataclass

import pytest
import torch
import torch.nn.functional as F
import torch.utils.checkpoint
from checkpoint_support import Counted, assert_identical, assert_matches_plain, leaf, watch
from torch import nn

from foothill.checkpoint import CheckpointError, checkpoint, is_recomputing
from foothill.checkpoint import checkpoint_exclude_wrapper as exclude

Pair = namedtuple("Pair", "left right")


def test_region_runs_once_while_the_block_runs_twice(device):
    matmul = Counted(nn.Linear(4, 4).to(device))
    region = exclude(matmul)
    block = Counted(lambda x: F.silu(region(x.sin())))
    checkpoint(block, leaf(2, 4, device=device)).sum().backward()
    assert (block.calls, matmul.calls) == (2, 1)


@pytest.mark.parametrize("saves_input", [True, False])
def test_replay_precedes_the_backward_of_a_region_that_comes_last(saves_input, device):
    events = []

    class Logged(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x if saves_input else x.clone())
            return x * x

        @staticmethod
        def backward(ctx, gradient):
            events.append("region backward")
            return 2 * gradient * ctx.saved_tensors[0]

    def block(x):
        events.append("replay" if is_recomputing() else "forward")
        return exclude(Logged.apply)(x.sin())

    x = leaf(3, device=device)
    checkpoint(block, x).sum().backward()
    assert events == ["forward", "replay", "region backward"]
    assert_identical(x.grad, 2 * x.sin() * x.cos())


def test_nested_inputs_and_outputs_keep_their_structure(device):
    seen = []

    def region(pair, scale, *, table):
        product = pair.left * table["rows"][1][0] * scale
        return {"pair": Pair(product, [pair.right.sin(), None]), "name": "a", "n": (3, product)}

    def make_block(exclude):
        def block(x, y):
            table = OrderedDict(rows=["label", (y.cos(),)])
            out = exclude(region)(Pair(x.sin(), x + y), 2.0, table=table)
            seen.append(out)
            return out["pair"].left * out["pair"].right.pop(0) * out["n"][0]

        return block

    assert_matches_plain(make_block, [leaf(3, device=device), leaf(3, device=device)])
    _, _, replayed = seen
    assert type(replayed["pair"]) is Pair
    assert (replayed["pair"].right, replayed["name"]) == ([None], "a")
    assert replayed["n"][1] is replayed["pair"].left


def test_checkpoint_takes_and_returns_nested_values(device):
    def block(pair, *, options):
        return {"sum": [pair.left.sin() * options["by"].pop()], "tag": options["tag"]}

    x, y = leaf(3, device=device), leaf(3, device=device)
    out = checkpoint(block, Pair(x, None), options={"by": [y], "tag": "t"})
    out["sum"][0].sum().backward()
    assert out["tag"] == "t"
    assert_identical((x.grad, y.grad), (x.cos() * y, x.sin()))


def test_region_without_tensor_outputs():
    def make_block(exclude):
        return lambda x: (x * exclude(lambda t: t.shape[0], save_output=False)(x.cos())).sin()

    assert_matches_plain(make_block, [leaf(3)])


def test_one_wrapper_serves_several_calls_and_several_live_checkpoints(device):
    linear = nn.Linear(4, 4).to(device)
    counted = Counted(linear)
    region = exclude(counted)
    inputs = [leaf(rows, 4, device=device) for rows in (1, 2, 3)]

    def block(layer, x):
        return layer(layer(x.sin()).tanh()).sin()

    outputs = [checkpoint(block, region, x) for x in inputs]
    for i in (1, 0, 2):
        wanted = inputs[i], linear.weight
        expected = torch.autograd.grad(block(linear, inputs[i]).sum(), wanted)
        assert_identical(torch.autograd.grad(outputs[i].sum(), wanted), expected)
    assert counted.calls == 6


def test_dropout_inside_and_after_a_region(device):
    def make_block(exclude):
        region = exclude(lambda x: F.dropout(x.sin(), 0.5))
        return lambda x: F.dropout(region(F.dropout(x, 0.2)), 0.5).sin()

    assert_matches_plain(make_block, [leaf(256, device=device)])


def test_region_under_no_grad():
    def make_block(exclude):
        def block(x):
            with torch.no_grad():
                scale = exclude(torch.exp)(x)
            return (x * scale).sin()

        return block

    assert_matches_plain(make_block, [leaf(3)])


def test_views_that_reach_outside_the_input_or_reinterpret_it():
    def make_block(exclude):
        def block(x):
            first, second = x.sin().chunk(2)
            product = exclude(lambda part: part * second)(first)
            number = torch.view_as_complex(x.cos().view(-1, 2))
            return product.sum() * exclude(lambda z: (z.conj() * z).real * z.imag)(number)

        return block

    assert_matches_plain(make_block, [leaf(8)])


def test_sparse_input():
    def make_block(exclude):
        return lambda x: exclude(torch.sparse.mm)(torch.eye(3).to_sparse() * 2, x.sin()).sin()

    assert_matches_plain(make_block, [leaf(3, 3)])


def test_wrapper_calls_through_outside_a_checkpoint():
    region = exclude(torch.sin, save_output=False)
    x = leaf(3)
    assert_identical(region(x), x.sin())


@pytest.mark.parametrize("reentrant", [True, False])
@pytest.mark.parametrize("outer", [lambda block, x: block(x), checkpoint], ids=["alone", "inside"])
def test_wrapper_calls_through_in_a_pytorch_checkpoint(outer, reentrant):
    sine = Counted(torch.sin)

    def inner(x):
        return exclude(sine)(x.cos()).sin()

    x = leaf(3)
    outer(
        lambda x: torch.utils.checkpoint.checkpoint(inner, x.exp(), use_reentrant=reentrant), x
    ).sum().backward()
    assert sine.calls >= 2
    assert_identical(x.grad, torch.autograd.grad(inner(x.exp()).sum(), x)[0])


def test_region_inside_a_region_is_part_of_it():
    sine = Counted(torch.sin)

    def make_block(exclude):
        inner = exclude(sine, save_output=False)
        return lambda x: exclude(lambda t: inner(t).cos())(x.exp()).sin()

    assert_matches_plain(make_block, [leaf(3)])
    assert sine.calls == 2  # once in the plain block, once in the checkpoint


def test_region_may_differentiate_its_own_work(device):
    def slope(x):
        return torch.autograd.grad(x.sin().sum(), x, create_graph=True)[0]

    assert_matches_plain(
        lambda exclude: lambda x: exclude(slope)(x.exp()).sin(), [leaf(3, device=device)]
    )


def test_differentiating_through_a_region_within_the_checkpoint_is_refused():
    def block(x):
        return torch.autograd.grad((x + exclude(torch.sin)(x)).sum(), x)[0] * x

    with pytest.raises(CheckpointError, match=r"differentiates through excluded region 1 \(sin\)"):
        checkpoint(block, leaf(3))


def test_tensors_hidden_in_an_unknown_class_are_refused():
    @dataclass
    class Result:
        value: torch.Tensor

    with pytest.raises(CheckpointError, match="holds tensors inside a Result"):
        checkpoint(lambda x: exclude(lambda t: Result(t.sin()))(x).value.sin(), leaf(3))


class TestDroppedOutput:
    def test_replay_passes_zero_element_placeholders_between_regions(self, device):
        seen = []

        def make_block(exclude):
            def block(x):
                pair = exclude(lambda t: Pair(t.sin(), t.cos()), save_output=False)(x * 2)
                seen.append(pair)
                return exclude(torch.mul)(pair.left, other=pair.right).sin()

            return block

        assert_matches_plain(make_block, [leaf(3, device=device)])
        _, _, replayed = seen
        assert "dropped output of excluded region 1" in repr(replayed.left)
        with torch._C.DisableTorchFunctionSubclass():
            assert [placeholder.numel() for placeholder in replayed] == [0, 0]

    @pytest.mark.parametrize(
        "misuse",
        [
            lambda x, y: y,
            lambda x, y: x + y,
            lambda x, y: x + y.sum(),
            lambda x, y: x * y.shape[0],
            lambda x, y: x * y.numel(),
            lambda x, y: x * len(y),
            lambda x, y: torch.cat([x, y])[:2],
            lambda x, y: x + torch.as_tensor(y, dtype=torch.float16),
            lambda x, y: exclude(torch.cos)(y.t()),
            lambda x, y: exclude(torch.cos)(y) + y,
        ],
    )
    def test_any_use_by_recomputed_code_names_the_region(self, misuse, device):
        region = exclude(nn.Linear(4, 4).to(device), save_output=False)
        x = leaf(2, 4, device=device)
        output = checkpoint(lambda x: misuse(x, region(x)).sin(), x)
        with pytest.raises(CheckpointError, match=r"region 1 \(Linear\) was dropped by save_out"):
            output.sum().backward()
        assert x.grad is None


def test_views_of_many_overlapping_inputs_are_recomputed_and_not_kept():
    bounds = [(start, start + size) for start in range(0, 24, 3) for size in (7, 2, 4)]
    memory = []

    def make_block(exclude):
        region = exclude(lambda parts: torch.cat([part[1:].sin() for part in parts]))

        def block(x):
            whole = x * 2
            memory.append(watch(whole))
            return region([whole[start:end] for start, end in bounds])

        return block

    x = leaf(32)
    assert_matches_plain(make_block, [x])
    output = checkpoint(make_block(exclude), x)
    assert output.requires_grad and memory[-1].expired()
