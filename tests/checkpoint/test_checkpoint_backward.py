"""The ways in which backward can be called."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from checkpoint_support import Counted, assert_identical, assert_matches_plain, leaf
from torch import nn

from foothill.checkpoint import checkpoint, is_recomputing
from foothill.checkpoint import checkpoint_exclude_wrapper as exclude


class Case:
    """A checkpointed block after its forward pass, and the gradients of the plain block."""

    def __init__(self, device, **options):
        linear = nn.Linear(8, 8).to(device)
        self.wanted = leaf(4, 8, device=device), linear.weight
        self.matmul = Counted(linear)
        self.replay_threads = []
        torch.manual_seed(1)
        self.plain_loss = self.block(linear, self.wanted[0])
        torch.manual_seed(1)
        self.loss = checkpoint(self.block, exclude(self.matmul), self.wanted[0], **options)

    def block(self, matmul, x):
        if is_recomputing():
            self.replay_threads.append(threading.current_thread())
        return F.dropout(F.silu(matmul(x.sin())), 0.3).sum()

    def check(self, **options):
        expected = torch.autograd.grad(self.plain_loss, self.wanted, retain_graph=True)
        assert_identical(torch.autograd.grad(self.loss, self.wanted, **options), expected)


@pytest.mark.parametrize("policy_fn", [None, [torch.ops.aten.sin.default]])
def test_retained_graph_is_replayed_once_per_backward(policy_fn, device):
    case = Case(device, policy_fn=policy_fn)
    case.check(retain_graph=True)
    case.check(retain_graph=True)
    case.check()
    assert (len(case.replay_threads), case.matmul.calls) == (3, 1)


def test_second_backward_without_retain_graph_gets_autograds_error(device):
    case = Case(device)
    case.check()
    with pytest.raises(RuntimeError, match="backward through the graph a second time"):
        case.check()


@pytest.mark.needs_torch("graph_exec_group")
def test_one_replay_serves_separate_input_and_weight_gradients_in_a_group(device):
    case = Case(device)
    with torch.utils.checkpoint.GraphExecGroup():
        separate = [torch.autograd.grad(case.loss, t, retain_graph=True)[0] for t in case.wanted]
    assert_identical(separate, torch.autograd.grad(case.plain_loss, case.wanted))
    assert len(case.replay_threads) == 1


def test_one_replay_serves_disjoint_outputs(device):
    block = Counted(lambda x, y: (exclude(torch.sin)(x * 2), y.cos()))
    x, y = leaf(3, device=device), leaf(3, device=device)
    for output in checkpoint(block, x, y):
        output.sum().backward()
    assert_identical((x.grad, y.grad), (2 * (x * 2).cos(), -y.sin()))
    assert block.calls == 2


def test_backward_on_another_thread_replays_under_the_autocast_of_forward(device):
    with torch.autocast(device, torch.bfloat16):
        case = Case(device)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(case.check).result()
    assert case.replay_threads != [threading.current_thread()]
    assert (len(case.replay_threads), case.matmul.calls) == (1, 1)


def test_backward_on_the_thread_of_a_card():
    with torch.autocast("npu", torch.bfloat16):
        case = Case("npu", swap_inputs=True)
    with torch.autograd.set_multithreading_enabled(True):
        case.check(retain_graph=True)
        case.check()
    assert len(case.replay_threads) == 2
    assert threading.current_thread() not in case.replay_threads


def test_function_that_spans_two_cards_is_replayed_once():
    block = Counted(lambda *xs: [F.dropout(exclude(torch.sin)(x * 2)).cos().sum() for x in xs])
    inputs = leaf(64, device="npu:0"), leaf(64, device="npu:1")
    torch.manual_seed(1)
    expected = torch.autograd.grad(block.function(*inputs), inputs)
    torch.manual_seed(1)
    with torch.autograd.set_multithreading_enabled(True):
        assert_identical(torch.autograd.grad(checkpoint(block, *inputs), inputs), expected)
    assert block.calls == 2


def test_random_state_of_a_card_that_no_input_is_on():
    def make_block(exclude):
        return lambda x: F.dropout(exclude(F.dropout)(x.to("npu"))).sin()

    assert_matches_plain(make_block, [leaf(64)])


def test_autocast_around_backward_does_not_reach_the_replay(device):
    dtypes = []

    def block(x):
        dtypes.append((x @ x).dtype)
        return x.sin()

    output = checkpoint(block, leaf(2, 2, device=device))
    with torch.autocast(device, torch.bfloat16):
        output.sum().backward()
    assert dtypes == [torch.float32, torch.float32]


def test_replay_is_invisible_to_other_threads():
    answers = []

    def block(x):
        with ThreadPoolExecutor(1) as pool:
            answers.append((is_recomputing(), pool.submit(is_recomputing).result()))
        return x.sin()

    checkpoint(block, leaf(3)).sum().backward()
    assert answers == [(False, False), (True, False)]
    assert not is_recomputing()


def test_replay_sees_the_default_device_of_forward(device):
    x = leaf(3, device=device)
    with torch.device(device):
        output = checkpoint(lambda x: x * torch.full((3,), 2.0), x)
    output.sum().backward()
    assert x.grad.tolist() == [2, 2, 2]


def test_double_backward(device):
    case = Case(device)

    def penalty_gradients(loss):
        (slope,) = torch.autograd.grad(loss, case.wanted[0], create_graph=True)
        return torch.autograd.grad(slope.square().sum(), case.wanted)

    assert_identical(penalty_gradients(case.loss), penalty_gradients(case.plain_loss))


def test_gradient_taken_inside_the_checkpoint(device):
    def block(x):
        hidden = x.exp()
        (slope,) = torch.autograd.grad(hidden.sin().sum(), x, create_graph=True)
        return exclude(torch.mul)(slope, hidden).sin()

    x = leaf(3, device=device)
    loss, expected = checkpoint(block, x).sum(), torch.autograd.grad(block(x).sum(), x)
    for _ in range(2):
        assert_identical(torch.autograd.grad(loss, x, retain_graph=True), expected)


def test_checkpoints_nest_around_and_within_regions(device):
    def make_block(exclude_here):
        nest = checkpoint if exclude_here is exclude else lambda function, x: function(x)

        def inner(x):
            return F.dropout(exclude_here(torch.sin)(x.cos()), 0.5).sin()

        return lambda x: exclude_here(lambda t: nest(inner, t))(nest(inner, x.exp()) * x).sin()

    assert_matches_plain(make_block, [leaf(32, device=device)])


def test_batch_norm_in_two_live_checkpoints(device):
    norm = nn.BatchNorm1d(4).to(device)

    def make_block(exclude_here):
        nest = checkpoint if exclude_here is exclude else lambda function, x: function(x)
        return lambda x: nest(norm, nest(exclude_here(norm), x.sin()).sin()).sin()

    assert_matches_plain(make_block, [leaf(8, 4, device=device)], [norm.weight])


def test_under_save_on_cpu(device):
    with torch.autograd.graph.save_on_cpu():
        case = Case(device)
    case.check()


def test_repeated_input_is_one_tensor_in_the_replay(device):
    attention = nn.MultiheadAttention(4, 2).to(device)

    def make_block(exclude_here):
        nest = checkpoint if exclude_here is exclude else lambda function, *xs: function(*xs)
        return lambda x: nest(attention, *[x.sin()] * 3)[0]

    assert_matches_plain(make_block, [leaf(3, 2, 4, device=device)], [attention.in_proj_weight])


def test_input_made_in_inference_mode():
    with torch.inference_mode():
        offset = torch.ones(3)
    x = leaf(3)
    checkpoint(lambda x, offset: exclude(torch.add)(x, offset).sin(), x, offset).sum().backward()
    assert_identical(x.grad, (x + 1).cos())


def test_without_grad_the_function_is_just_called():
    x = leaf(3)
    with torch.no_grad():
        output = checkpoint(torch.sin, x, context_fn=lambda: pytest.fail("no context is needed"))
    assert_identical(output, x.sin())
    assert not output.requires_grad
