import struct

import pytest
import torch
from torch.nn import functional as F

DRAWS = {
    "rand": lambda: torch.rand(64, device="npu"),
    "randn": lambda: torch.randn(64, device="npu"),
    "randint": lambda: torch.randint(99, (64,), device="npu"),
    "randperm": lambda: torch.randperm(64, device="npu"),
    "bernoulli": lambda: torch.full((64,), 0.5, device="npu").bernoulli(),
    "multinomial": lambda: torch.ones(64, device="npu").multinomial(32),
    "poisson": lambda: torch.poisson(torch.full((64,), 9.0, device="npu")),
    "gamma": lambda: torch._standard_gamma(torch.ones(64, device="npu")),
    "dropout": lambda: F.dropout(torch.ones(64, device="npu")),
    "dropout2d": lambda: F.dropout2d(torch.ones(8, 8, 1, 1, device="npu")),
    "rrelu": lambda: F.rrelu(-torch.ones(64, device="npu"), training=True),
    "attention": lambda: F.scaled_dot_product_attention(
        *torch.ones(3, 1, 4, 16, 4, device="npu"), dropout_p=0.5
    ),
}


def state(device=0):
    return struct.unpack("QQ", bytes(torch.npu.get_rng_state(device).tolist()))


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_a_random_op_draws_from_its_cards_generator_alone(draw):
    torch.manual_seed(7)
    cpu_state = torch.get_rng_state()
    first, second = draw(), draw()
    assert not torch.equal(first, second)
    assert state(0)[1] > 0 and state(0)[1] % 4 == 0
    assert state(1) == (7, 0) and torch.equal(torch.get_rng_state(), cpu_state)
    torch.npu.manual_seed(7)
    assert torch.equal(draw(), first)


def test_the_state_is_the_seed_and_the_offset():
    torch.npu.manual_seed(2**40 + 5)
    torch.rand(3, device="npu")
    saved, (seed, offset) = torch.npu.get_rng_state_all(), state()
    expected = torch.rand(3, device="npu")
    torch.npu.set_rng_state_all(saved)
    assert torch.equal(torch.rand(3, device="npu"), expected)

    own = torch.Generator("npu").manual_seed(seed)
    own.set_offset(offset)
    assert torch.equal(torch.rand(3, device="npu", generator=own.clone_state()), expected)
    assert own.get_offset() == offset
    assert torch.npu.default_generators[0].initial_seed() == torch.npu.initial_seed() == seed


def test_every_bit_of_the_seed_counts():
    def draw(seed):
        generator = torch.Generator("npu").manual_seed(seed)
        return torch.rand(1, dtype=torch.float64, device="npu", generator=generator).item()

    assert len({draw(1 << bit) for bit in range(64)}) == 64


def test_successive_ops_are_independent_and_uniform():
    torch.manual_seed(0)
    firsts = torch.cat([torch.rand(1, device="npu") for _ in range(4000)]).cpu()
    assert (firsts.sort().values - torch.linspace(0, 1, 4000)).abs().max() < 0.03
    assert torch.corrcoef(torch.stack([firsts[1:], firsts[:-1]]))[0, 1].abs() < 0.06


def test_dropout_keeps_the_right_share_and_differentiates():
    torch.manual_seed(0)
    ones = torch.ones(100_000, device="npu", requires_grad=True)
    dropped = F.dropout(ones, 0.75)
    dropped.sum().backward()
    assert dropped.unique().tolist() == [0, 4] and torch.equal(ones.grad, dropped)
    assert dropped.mean().item() == pytest.approx(1, abs=0.03)


def test_fork_rng_restores_the_device():
    before = state()
    with torch.random.fork_rng(devices=[0], device_type="npu"):
        torch.rand(1, device="npu")
    assert state() == before


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: torch.rand(1, device="npu", generator=torch.Generator()), "Expected a 'npu'"),
        (lambda: torch.rand(1, generator=torch.Generator("npu")), "same device"),
        (lambda: torch.npu.set_rng_state(torch.get_rng_state()), "RNG state is wrong size"),
        (lambda: torch.Generator("npu").set_offset(3), "multiple of 4"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises(RuntimeError, match=message):
        mistake()
