"""A replay draws the random numbers that the same code would draw eagerly."""

import functools

import pytest
import torch
import torch.utils.checkpoint

from foothill.checkpoint import checkpoint

dropout = torch.nn.functional.dropout


def replays_as_eager(step, generator=None):
    """Compares three runs, and the number that is drawn after each."""
    generator = generator or torch.npu.default_generators[0]
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        outputs = step()

    def replay():
        graph.replay()
        return outputs

    def three_runs(run):
        generator.manual_seed(7)
        return [
            (
                [each.tolist() for each in run()],
                torch.rand(1, device="npu", generator=generator).item(),
            )
            for _ in range(3)
        ]

    replayed = three_runs(replay)
    assert replayed == three_runs(step)
    assert replayed[0] != replayed[1]
    return outputs


@pytest.mark.parametrize(
    "call", [checkpoint, functools.partial(torch.utils.checkpoint.checkpoint, use_reentrant=False)]
)
def test_a_checkpoint_recomputes_the_same_dropout(call):
    x = torch.ones(64, device="npu", requires_grad=True)

    def step():
        y = call(dropout, dropout(x))
        return y.detach(), *torch.autograd.grad(y.sum(), x)

    y, gradient = replays_as_eager(step)
    assert torch.equal(y, gradient)


def test_a_restored_state_draws_the_same_numbers_again():
    def step():
        before = torch.rand(4, device="npu")
        with torch.random.fork_rng([0], device_type="npu"):
            first = torch.rand(4, device="npu")
        return before, first, torch.rand(4, device="npu")

    before, first, second = replays_as_eager(step)
    assert torch.equal(first, second) and not torch.equal(before, first)


def test_any_generator_joins_a_capture_with_or_without_being_registered():
    generator = torch.Generator("npu")
    torch.npu.NPUGraph().register_generator_state(generator)
    replays_as_eager(lambda: [torch.rand(4, device="npu", generator=generator)], generator)


def test_graphsafe_states_switch_between_sequences():
    default, other = torch.npu.default_generators[0], torch.Generator("npu")

    def step():
        own = default.graphsafe_get_state()
        default.graphsafe_set_state(other)
        numbers = torch.rand(4, device="npu")
        default.graphsafe_set_state(own)
        return [numbers]

    before = default.get_state()
    replays_as_eager(step, other)
    assert torch.equal(default.get_state(), before)


@pytest.mark.parametrize(
    "call, words",
    [
        (lambda: torch.manual_seed(2), "only if new seed is the same"),
        (lambda: torch.npu.set_rng_state(torch.zeros(16, dtype=torch.uint8)), "only if new seed"),
        (torch.npu.seed, "::seed while in capture mode"),
        (lambda: torch.npu.default_generators[0].get_offset(), "get_offset while in capture"),
        (lambda: torch.npu.default_generators[0].set_offset(4), "set_offset while in capture"),
        (lambda: torch.Generator("npu"), "Cannot construct a new NPUGeneratorImpl"),
    ],
)
def test_what_a_card_refuses_in_a_capture(call, words):
    torch.manual_seed(1)
    state = torch.npu.get_rng_state()
    with torch.npu.graph(torch.npu.NPUGraph()):
        torch.npu.manual_seed(1)
        with pytest.raises(RuntimeError, match=words):
            call()
    assert torch.equal(torch.npu.get_rng_state(), state)
