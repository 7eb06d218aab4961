"""A replay uses the parameters of its forward pass, or raises. Sharding is no cause for alarm."""

import functools

import pytest
import torch
import torch.distributed as dist
from checkpoint_support import assert_identical, leaf, watch
from torch import nn
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.func import functional_call
from torch.nn.utils import parametrizations

from foothill.checkpoint import (
    CheckpointError,
    checkpoint,
    checkpoint_exclude_wrapper,
    checkpoint_wrapper,
)


class Model(nn.Module):
    """Has tied weights, a parametrisation, a buffer and a plain tensor. `run` calls its block."""

    def __init__(self, run):
        super().__init__()
        torch.manual_seed(0)
        self.first, self.last = nn.Linear(4, 4), nn.Linear(4, 4)
        self.last.weight = self.first.weight
        self.middle = parametrizations.weight_norm(nn.Linear(4, 4))
        self.register_buffer("shift", torch.ones(4))
        self.scale = torch.ones(4)
        self.run = run

    def block(self, x):
        return self.last(self.middle(self.first(x * self.scale + self.shift).tanh()).sin()).cos()

    def forward(self, x):
        return self.run(self.block, x)


def plainly(block, x):
    return block(x)


RUNS = {
    "method": checkpoint,
    "closure": lambda block, x: checkpoint(lambda y: block(y), x),
    "nested": lambda block, x: checkpoint(checkpoint_wrapper(block), x),
    "region": lambda block, x: checkpoint(checkpoint_exclude_wrapper(block), x),
    "policy": functools.partial(checkpoint, policy_fn=[torch.ops.aten.addmm.default]),
}


def other_values(model, kind=torch.Tensor.requires_grad_):
    named = [*model.named_parameters(), *model.named_buffers()]
    return {name: kind(torch.randn_like(tensor)) for name, tensor in named}


@pytest.mark.parametrize("kind", [torch.Tensor.requires_grad_, nn.Parameter])
@pytest.mark.parametrize("run", RUNS)
def test_two_functional_calls_and_a_plain_one_before_backward(run, kind):
    def gradients(model):
        x, own = leaf(3, 4), model.state_dict(keep_vars=True)
        one, two = other_values(model, kind), other_values(model, kind) | {"scale": leaf(4)}
        output = functional_call(model, two, model(functional_call(model, one, x))).sum()
        inputs = [x, *one.values(), *two.values(), *model.parameters()]
        found = [torch.autograd.grad(output, inputs, retain_graph=keep) for keep in (True, False)]
        assert all(own[name] is each for name, each in model.state_dict(keep_vars=True).items())
        return found

    assert_identical(gradients(Model(RUNS[run])), gradients(Model(plainly)))


@pytest.mark.parametrize("wrap", [checkpoint_wrapper, checkpoint_exclude_wrapper])
def test_meta_learning_through_wrapped_modules(wrap):
    def gradients(outer, inner):
        torch.manual_seed(0)
        model = outer(nn.Sequential(inner(nn.Linear(4, 4)), nn.Tanh(), nn.Linear(4, 4), nn.Tanh()))
        x, weights = torch.randn(3, 4), dict(model.named_parameters())
        for _ in range(2):
            loss = functional_call(model, weights, x).square().sum()
            steps = torch.autograd.grad(loss, [*weights.values()], create_graph=True)
            weights = {
                name: weights[name] - 0.1 * step for name, step in zip(weights, steps, strict=True)
            }
        return torch.autograd.grad(functional_call(model, weights, x).sum(), [*model.parameters()])

    torch.testing.assert_close(gradients(checkpoint_wrapper, wrap), gradients(*[lambda m: m] * 2))


def test_nested_functional_calls_and_untied_weights():
    def gradients(run):
        model = Model(run)
        outer, inner = other_values(model), {"first.weight": leaf(4, 4)}

        class Caller(nn.Sequential):
            def forward(self, x):
                return functional_call(self[0], inner, x, tie_weights=False)

        named = {f"0.{name}": tensor for name, tensor in outer.items()}
        output = functional_call(Caller(model), named, leaf(3, 4))
        return torch.autograd.grad(output.sum(), [*outer.values(), *inner.values()])

    assert_identical(gradients(checkpoint), gradients(plainly))


@pytest.mark.usefixtures("no_cyclic_gc")
def test_the_given_tensors_are_freed_by_backward():
    model, shift = Model(checkpoint), torch.randn(4)
    output, memory = functional_call(model, {"shift": shift}, leaf(3, 4)), watch(shift)
    del shift
    assert not memory.expired()
    output.sum().backward()
    assert memory.expired()


@pytest.mark.parametrize("make", [nn.Parameter, lambda weight: weight.requires_grad_() * 2])
def test_a_parameter_that_was_swapped_by_hand_is_refused(make):
    linear = nn.Linear(4, 4)
    own, linear._parameters["weight"] = linear.weight, make(torch.randn(4, 4))
    output = checkpoint(lambda x: linear(x).sin(), leaf(3, 4))
    linear._parameters["weight"] = own
    with pytest.raises(CheckpointError, match="replaced between the forward pass and the replay"):
        output.sum().backward()


@pytest.mark.parametrize("trained", [False, True])
def test_a_parameter_that_is_loaded_anew_for_each_call_is_accepted(trained):
    linear, x = nn.Linear(4, 4), leaf(3, 4)
    expected = torch.autograd.grad(linear(x).sin().sum(), x)
    linear.register_forward_pre_hook(
        lambda module, _: setattr(module, "weight", nn.Parameter(module.weight.clone(), trained))
    )
    output = checkpoint(lambda x: linear(x).sin(), x)
    assert_identical(torch.autograd.grad(output.sum(), x), expected)


@pytest.mark.filterwarnings("ignore:FSDP is switching to use `NO_SHARD`")
@pytest.mark.parametrize("version", ["FSDP", "FSDP with original parameters", "FSDP2"])
@pytest.mark.parametrize("inside", [False, True], ids=["outside", "inside the checkpoint"])
def test_sharding_is_accepted(version, inside, tmp_path):
    def shard(module):
        if version == "FSDP2":
            return fully_shard(module, mesh=dist.init_device_mesh("cpu", (1,)))
        original = version != "FSDP"
        return FullyShardedDataParallel(module, device_id=x.device, use_orig_params=original)

    x = leaf(3, 4)
    block = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4), nn.Tanh())
    expected = torch.autograd.grad(block(x).sum(), x)[0]
    dist.init_process_group("gloo", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        layer = checkpoint_wrapper(shard(block)) if inside else shard(checkpoint_wrapper(block))
        model = shard(nn.Sequential(layer))
        for _ in range(2):
            x.grad = None
            model(x).sum().backward()
            assert_identical(x.grad, expected)
    finally:
        dist.destroy_process_group()


def test_an_ensemble_under_vmap_is_refused_and_one_inside_the_checkpoint_is_right():
    block, x, weights = nn.Sequential(nn.Linear(4, 4), nn.SiLU()), leaf(3, 4), leaf(2, 4, 4)

    def ensemble(module):
        return torch.vmap(lambda weight: functional_call(module, {"0.weight": weight}, x).sin())

    with pytest.raises(CheckpointError, match="Put the vmap inside"):
        ensemble(checkpoint_wrapper(block))(weights).sum().backward()
    outputs = checkpoint(ensemble(block), weights), ensemble(block)(weights)
    assert_identical(*(torch.autograd.grad(output.sum(), weights) for output in outputs))
