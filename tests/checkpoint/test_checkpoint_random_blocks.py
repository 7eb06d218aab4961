"""Random blocks with random exclusions, against the same block with no checkpoint."""

import random
from collections import Counter
from dataclasses import dataclass
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from checkpoint_support import assert_identical, leaf

from foothill.checkpoint import CheckpointError, checkpoint, checkpoint_exclude_wrapper

WIDTH = 4


def shifted_gate(x, y, weight):
    return x.roll(1, -1) * torch.cat([y[..., 1:].sin(), y[..., :1].square()], -1)


# Each takes two activations and a weight. Between them they save inputs, views of inputs,
# outputs, intermediates and nothing, draw random numbers, and return aliases of their inputs.
OPERATIONS = {
    "linear": lambda x, y, weight: F.linear(x, weight),
    "mlp": lambda x, y, weight: F.gelu(x @ weight) @ weight.t(),
    "attention": lambda x, y, weight: (x @ y.transpose(-1, -2)).softmax(-1) @ y,
    "norm": lambda x, y, weight: F.layer_norm(x.float(), (WIDTH,), weight[0]),
    "silu": lambda x, y, weight: F.silu(x),
    "tanh": lambda x, y, weight: x.tanh(),
    "add": lambda x, y, weight: x + y,
    "multiply": lambda x, y, weight: x * y,
    "gate": shifted_gate,
    "broadcast": lambda x, y, weight: x * y[:1].expand_as(x),
    "dropout": lambda x, y, weight: F.dropout(x, 0.3),
    "noise": lambda x, y, weight: x * torch.rand_like(x),
    "transpose": lambda x, y, weight: x.transpose(-1, -2),
    "identity": lambda x, y, weight: x,
    "detached": lambda x, y, weight: x * y.detach(),
    "own_inplace": lambda x, y, weight: (x + y).relu_(),
}


@dataclass
class Step:
    operation: str
    operands: tuple[int, int]
    excluded: bool
    save_output: bool = True


def random_steps(rng):
    """A graph over the values 0 and 1 (the inputs); step i defines value i + 2."""
    share = rng.choice([0.2, 0.5, 0.8])
    return [
        Step(
            rng.choice(list(OPERATIONS)),
            (rng.choice([i + 1, i + 1, rng.randrange(i + 2)]), rng.randrange(i + 2)),
            excluded=rng.random() < share,
        )
        for i in range(rng.randint(1, 9))
    ]


def drop_outputs_that_only_regions_use(steps, rng):
    for i, step in enumerate(steps):
        if all(user.excluded for user in steps if i + 2 in user.operands):
            step.save_output = rng.random() < 0.3


class Block:
    def __init__(self, steps, weights, exclude):
        self.steps, self.weights, self.exclude = steps, weights, exclude
        self.runs = Counter()

    def __call__(self, x, y):
        values = [x, y]
        for i, step in enumerate(self.steps):
            run = self.run_step
            if self.exclude and step.excluded:
                run = checkpoint_exclude_wrapper(run, save_output=step.save_output)
            first, second = (values[operand] for operand in step.operands)
            values.append(run(i, first, extras={"second": [second], "weight": self.weights[i]}))
        return values[-1], values[len(values) // 2]

    def run_step(self, i, first, extras):
        self.runs[i] += 1
        return OPERATIONS[self.steps[i].operation](first, extras["second"][0], extras["weight"])


def train(call, inputs, weights, autocast, cache, backwards):
    """Apply a block twice; return its outputs, its gradients and the next random numbers."""
    torch.manual_seed(1)
    device = inputs[0].device.type
    with torch.autocast(device, torch.bfloat16, enabled=autocast, cache_enabled=cache):
        outputs = inputs
        for _ in range(2):
            outputs = call(*(tensor.tanh() for tensor in outputs))
    loss = outputs[0].square().sum() + outputs[1].sum()
    gradients = [
        torch.autograd.grad(loss, inputs + weights, retain_graph=left > 0, materialize_grads=True)
        for left in reversed(range(backwards))
    ]
    return outputs, gradients, torch.rand(2), torch.rand(2, device=device)


def compare_with_plain(steps, rng, device):
    inputs = [leaf(2, WIDTH, WIDTH, device=device) for _ in range(2)]
    weights = [torch.nn.Parameter(torch.randn(WIDTH, WIDTH).to(device) / 2) for _ in steps]
    options = {"early_stop": rng.random() < 0.7, "swap_inputs": rng.random() < 0.3}
    if rng.random() < 0.25:
        options["policy_fn"] = [torch.ops.aten.mm.default, torch.ops.aten.bmm.default]
    schedule = {"autocast": rng.random() < 0.3, "backwards": rng.choice([1, 1, 2])}
    plain, block = (Block(steps, weights, exclude) for exclude in (False, True))

    # A policy turns autocast's weight cache off, which changes how a weight's gradients add up.
    expected = train(plain, inputs, weights, cache="policy_fn" not in options, **schedule)
    actual = train(partial(checkpoint, block, **options), inputs, weights, cache=True, **schedule)

    assert_identical(actual, expected)
    assert all(block.runs[i] == 2 for i, step in enumerate(steps) if step.excluded)
    assert max(block.runs.values()) <= 2 * (1 + schedule["backwards"])


@pytest.mark.parametrize(
    "seeds", [range(150), pytest.param(range(150, 3000), marks=pytest.mark.slow)], ids=str
)
def test_gradients_are_bit_identical_and_regions_run_once(seeds, device):
    for seed in seeds:
        rng = random.Random(seed)
        steps = random_steps(rng)
        drop_outputs_that_only_regions_use(steps, rng)
        try:
            compare_with_plain(steps, rng, device)
        except Exception as error:
            raise AssertionError(f"seed {seed}: {steps}") from error


def test_dropping_any_output_gives_right_gradients_or_an_error_naming_the_region():
    outcomes = Counter()
    for seed in range(150):
        rng = random.Random(seed)
        steps = random_steps(rng)
        for step in steps:
            step.save_output = rng.random() < 0.5
        try:
            compare_with_plain(steps, rng, "cpu")
        except CheckpointError as error:
            regions = [step for step in steps if step.excluded]
            dropped = [n for n, step in enumerate(regions, 1) if not step.save_output]
            assert any(f"excluded region {n} (run_step)" in str(error) for n in dropped), seed
            outcomes["refused"] += 1
        else:
            outcomes["right"] += 1
    assert min(outcomes["refused"], outcomes["right"]) > 30
