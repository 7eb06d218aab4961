"""A wrapped module looks like the module, also from the model around it."""

import copy
import inspect
import pickle

import pytest
import torch
import torch.distributed as dist
from checkpoint_support import assert_identical, leaf
from torch import nn
from torch.distributed.checkpoint.state_dict import get_model_state_dict
from torch.distributed.fsdp import fully_shard

from foothill.checkpoint import checkpoint_exclude_wrapper, checkpoint_wrapper


class WithExtraState(nn.Linear):
    note = "fresh"

    def get_extra_state(self):
        return self.note

    def set_extra_state(self, state):
        self.note = state


def make_model(wrap=False):
    first = WithExtraState(4, 4)
    block = nn.Sequential(
        nn.BatchNorm1d(4), checkpoint_exclude_wrapper(first) if wrap else first, nn.Dropout()
    )
    return nn.Sequential(checkpoint_wrapper(block) if wrap else block, nn.Linear(4, 2))


@pytest.fixture
def model():
    return make_model(wrap=True)


def gradients(model):
    torch.manual_seed(1)
    return torch.autograd.grad(model(torch.randn(8, 4)).sum(), list(model.parameters()))


@pytest.mark.parametrize("listing", ["named_parameters", "named_buffers", "named_modules"])
def test_names_and_types_do_not_change(listing, model):
    def describe(module):
        return [(name, type(item)) for name, item in dict(getattr(module, listing)()).items()]

    plain = make_model()
    assert describe(model) == describe(plain)
    assert describe(model[0]) == describe(plain[0])


def test_state_dicts_load_in_both_directions(model):
    plain = make_model()
    assert list(model.state_dict()) == list(plain.state_dict())
    plain[0][1].note = "loaded"
    model.load_state_dict(plain.state_dict())
    assert model[0][1].note == "loaded"
    other = make_model()
    other.load_state_dict(model.state_dict(), assign=True)
    assert_identical(gradients(model), gradients(plain))
    assert_identical(gradients(other), gradients(plain))


def test_attributes_and_indexing_reach_the_module():
    block = nn.Sequential(nn.Linear(4, 3), nn.SiLU())
    wrapped = checkpoint_wrapper(block)
    assert (len(wrapped), wrapped[0], list(wrapped)) == (2, block[0], list(block))
    assert wrapped.__wrapped__ is block
    region = checkpoint_exclude_wrapper(block[0])
    assert region and region.out_features == 3
    region.weight = weight = nn.Parameter(torch.ones(3, 4))
    region.in_features = 5
    assert block[0].weight is weight
    assert block[0].in_features == 5
    with pytest.raises(AttributeError, match="'Linear' object has no attribute 'tag'"):
        _ = region.tag
    assert repr(region) == f"checkpoint_exclude_wrapper({block[0]})"


def test_mode_dtype_and_apply_reach_the_module(model):
    model.eval().half()
    assert not any(module.training for module in (*model.modules(), model[0], model[0][1]))
    assert model[0][0].running_mean.dtype == model[0][1].weight.dtype == torch.float16
    visited = []
    model.apply(visited.append)
    assert set(visited) == set(model.modules())


def test_functional_call_finds_the_parameters(model):
    zeros = {name: torch.zeros_like(value) for name, value in model[0].named_parameters()}
    assert not torch.func.functional_call(model[0], zeros, leaf(8, 4)).any()


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_copy_is_wrapped_and_has_its_own_parameters(clone, model):
    twin = clone(model)
    assert repr(twin) == repr(model)
    assert not set(twin.parameters()) & set(model.parameters())
    assert_identical(gradients(twin), gradients(model))


@pytest.mark.parametrize("sharded", ["wrapper", "module"])
def test_fully_shard_and_distributed_state_dict(sharded, tmp_path):
    plain, model = make_model(), make_model(wrap=True)
    model.load_state_dict(plain.state_dict())
    dist.init_process_group("gloo", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        mesh = dist.init_device_mesh("cpu", (1,))
        fully_shard(model[0] if sharded == "wrapper" else model[0].__wrapped__, mesh=mesh)
        fully_shard(model, mesh=mesh)
        torch.manual_seed(1)
        model(torch.randn(8, 4)).sum().backward()
        assert_identical([p.grad.full_tensor() for p in model.parameters()], gradients(plain))
        assert list(get_model_state_dict(model)) == list(plain.state_dict())
    finally:
        dist.destroy_process_group()


def test_hook_on_a_wrapper_is_outside_and_one_on_the_module_inside():
    calls = []
    module = nn.SiLU()
    wrapped = checkpoint_wrapper(module)
    wrapped.register_forward_pre_hook(lambda *_: calls.append("wrapper"))
    module.register_forward_pre_hook(lambda *_: calls.append("module"))
    wrapped(leaf(3)).sum().backward()
    assert calls == ["wrapper", "module", "module"]


def test_wrappers_decorate_methods_and_pass_on_every_keyword():
    class Block(nn.Module):
        @checkpoint_exclude_wrapper
        def square(self, x):
            return x * x

        @checkpoint_wrapper
        def forward(self, x, early_stop):
            return self.square(x * early_stop)

    x = leaf(3)
    Block()(x, early_stop=2).sum().backward()
    assert_identical(x.grad, 8 * x)
    assert list(inspect.signature(Block().forward).parameters) == ["x", "early_stop"]
