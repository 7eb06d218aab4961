"""When memory is freed, seen through weak references to storages. No cyclic collector helps."""

import pytest
import torch
import torch.nn.functional as F
from checkpoint_support import leaf, watch
from torch import nn

from foothill.checkpoint import checkpoint, is_recomputing
from foothill.checkpoint import checkpoint_exclude_wrapper as exclude

pytestmark = pytest.mark.usefixtures("no_cyclic_gc")


class Ledger:
    """Follows the memory of named tensors. Those of a replay have a name ending in a prime."""

    def __init__(self):
        self.storages = {}

    def __call__(self, name, tensor):
        self.storages[name + "'" * is_recomputing()] = watch(tensor)
        return tensor

    def alive(self):
        return {name for name, storage in self.storages.items() if not storage.expired()}


@pytest.fixture
def note():
    return Ledger()


@pytest.fixture
def linear(device):
    return nn.Linear(4, 4).to(device)


@pytest.fixture
def block(note, linear):
    def block(x):
        return F.silu(note("product", exclude(linear)(note("sine", note("input", x).sin()))))

    return block


@pytest.mark.parametrize(
    "region",
    [
        lambda x: x.sin(),
        lambda x: x * x,
        lambda x: x.view(-1).sin(),
        lambda x: x.transpose(0, 2)[1:, :, 1].sin(),
        lambda x: x[0].expand(5, 3, 4).sin(),
        lambda x: x.detach() * (x + 1),
    ],
)
def test_saved_inputs_and_their_views_are_freed_after_forward(region, note, device):
    x = leaf(2, 3, 4, device=device)
    output = checkpoint(lambda x: exclude(region)(note("input", x * 2)), x)
    assert note.alive() == set()
    expected = torch.autograd.grad(region(x * 2).sum(), x)
    assert torch.equal(torch.autograd.grad(output.sum(), x)[0], expected[0])


def test_cast_of_an_input_under_autocast_is_freed_after_forward(note, linear, device):
    def region(x):
        return linear(note("cast", x.to(torch.bfloat16)))

    with torch.autocast(device, torch.bfloat16):
        output = checkpoint(lambda x: exclude(region)(x.sin()), leaf(2, 3, 4, device=device))
    assert note.alive() == set()
    output.sum().backward()


def test_parameters_and_region_outputs_need_no_replay(linear, device):
    passes = []

    def block():
        passes.append(is_recomputing())
        return exclude(torch.sin)(exclude(torch.cos)(linear.weight.t()))

    checkpoint(block).sum().backward()
    assert passes == [False]


@pytest.mark.parametrize("save_output", [True, False])
def test_output_between_regions_is_kept_only_on_request(save_output, note, linear, device):
    def block(x):
        between = exclude(lambda x: note("between", linear(x)), save_output=save_output)(x)
        return exclude(torch.neg)(between).sin()

    output = checkpoint(block, leaf(2, 4, device=device))
    assert note.alive() == ({"between"} if save_output else set())
    output.sum().backward()


@pytest.mark.parametrize("early_stop", [True, False])
def test_output_that_the_replay_never_reaches_is_not_kept(early_stop, note, linear, device):
    def block(x):
        return x + note("last", exclude(linear)(x.sin()))

    output = checkpoint(block, leaf(2, 4, device=device), early_stop=early_stop)
    assert note.alive() == (set() if early_stop else {"last"})
    output.sum().backward()


@pytest.mark.parametrize(
    "options", [{}, {"early_stop": False}, {"policy_fn": [torch.ops.aten.sin.default]}], ids=str
)
def test_backward_frees_everything_while_the_output_lives(options, block, note, device):
    output = checkpoint(block, leaf(2, 4, device=device) * 2, **options)
    assert note.alive() >= {"input", "product"}
    output.sum().backward()
    assert note.alive() == set()


def test_dropping_the_graph_frees_everything(block, note, device):
    output = checkpoint(block, leaf(2, 4, device=device) * 2)
    assert note.alive() == {"input", "product"}
    del output
    assert note.alive() == set()


def test_retained_graph_keeps_nothing_that_was_recomputed(block, note, device):
    output = checkpoint(block, leaf(2, 4, device=device) * 2)
    output.sum().backward(retain_graph=True)
    assert note.alive() == {"input", "input'", "product", "product'"}


def test_exception_in_forward_frees_everything(block, note, device):
    def failing(x):
        block(x)
        raise KeyError("late")

    with pytest.raises(KeyError):
        checkpoint(failing, leaf(2, 4, device=device) * 2)
    assert note.alive() == set()


def test_nested_checkpoint_does_not_keep_its_input(block, note, device):
    output = checkpoint(lambda x: checkpoint(block, x.cos()), leaf(2, 4, device=device))
    assert note.alive() == {"product"}
    output.sum().backward()
    assert note.alive() == set()
