"""A wrapper runs what the model shows, after surgery, replication, copying and pickling.

The oracle is the same model without wrappers, treated in the same way.
"""

import copy
import functools
import io
from pathlib import Path

import peft
import pytest
import torch
from checkpoint_support import assert_identical, leaf
from torch import nn
from torch.ao import quantization
from torch.nn.utils import parametrizations, prune

from foothill.checkpoint import checkpoint_exclude_wrapper, checkpoint_wrapper, is_recomputing

pytestmark = pytest.mark.filterwarnings("ignore:.*(quantiz|quant_min)")


def unwrapped(target):
    return target


def both(target):
    return checkpoint_wrapper(checkpoint_exclude_wrapper(target))


@pytest.fixture(params=[checkpoint_wrapper, checkpoint_exclude_wrapper, both])
def wrap(request):
    return request.param


def make_model(wrap):
    """It wraps a layer, a norm and a block, all inside one more checkpoint."""
    torch.manual_seed(0)
    block = nn.Sequential(nn.Linear(4, 4), nn.ReLU())
    layers = nn.Sequential(wrap(nn.Linear(4, 4)), wrap(nn.BatchNorm1d(4)), wrap(block), nn.Tanh())
    return nn.Sequential(layers if wrap is unwrapped else checkpoint_wrapper(layers))


def behaviour(model, device="cpu"):
    torch.manual_seed(1)
    output = model(torch.randn(8, 4).to(device))
    trained = {name: each for name, each in model.named_parameters() if each.requires_grad}
    gradients = torch.autograd.grad(output.sum(), trained) if output.requires_grad else {}
    return output, dict(gradients)


def sync_batch_norm(model):
    return nn.SyncBatchNorm.convert_sync_batchnorm(model).eval()


def lora(model):
    config = peft.LoraConfig(r=2, target_modules=["0.2.0"], init_lora_weights=False)
    return peft.get_peft_model(model, config)


def merged_lora(model):
    return lora(model).merge_and_unload().requires_grad_()


def dynamic_quantisation(model):
    return quantization.quantize_dynamic(model.eval().requires_grad_(False), {nn.Linear})


def quantisation_aware_training(model):
    model.qconfig = quantization.default_qat_qconfig
    model = quantization.prepare_qat(model)
    model(torch.randn(8, 4))
    return model.apply(quantization.disable_observer)


def fusion(model):
    return quantization.fuse_modules(model.eval(), [["0.2.0", "0.2.1"]])


def parametrisation(model):
    first, second = (each for each in model.modules() if isinstance(each, nn.Linear))
    parametrizations.weight_norm(first)
    prune.l1_unstructured(second, "weight", 0.5)
    return model


@pytest.mark.parametrize(
    "operate",
    [
        sync_batch_norm,
        lora,
        merged_lora,
        dynamic_quantisation,
        quantisation_aware_training,
        fusion,
        parametrisation,
    ],
)
def test_surgery(operate, wrap):
    plain, wrapped = operate(make_model(unwrapped)), operate(make_model(wrap))
    assert list(wrapped.state_dict()) == list(plain.state_dict())
    assert_identical(behaviour(wrapped), behaviour(plain))


def test_static_quantisation(wrap):
    def quantised(wrap):
        torch.manual_seed(0)
        model = quantization.QuantWrapper(wrap(nn.Linear(4, 4))).eval()
        model.qconfig = quantization.default_qconfig
        quantization.prepare(model, inplace=True)(torch.randn(8, 4))
        return quantization.convert(model)

    assert_identical(behaviour(quantised(wrap)), behaviour(quantised(unwrapped)))


@pytest.mark.filterwarnings("ignore:`torch.jit")
def test_torchscript_trace(wrap):
    traced = torch.jit.trace(make_model(wrap).eval(), x := torch.randn(8, 4))
    assert_identical(traced(x), make_model(unwrapped).eval()(x))


def test_peft_refuses_a_target_that_is_a_wrapper(wrap):
    with pytest.raises(ValueError, match=r"Target module checkpoint_\w+\(.* is not supported"):
        peft.get_peft_model(make_model(wrap), peft.LoraConfig(target_modules=["0.0"]))


def test_a_replacement_is_what_runs_and_is_still_wrapped():
    region, replays = checkpoint_exclude_wrapper(nn.Linear(4, 4)), []
    model = checkpoint_wrapper(checkpoint_wrapper(nn.Identity()))
    region._checkpoint_wrapped_module = linear = nn.Linear(4, 2)
    model._checkpoint_wrapped_module = block = nn.Sequential(nn.Tanh(), region)
    assert model.__wrapped__ is block
    block[0].register_forward_pre_hook(lambda *_: replays.append(("tanh", is_recomputing())))
    linear.register_forward_pre_hook(lambda *_: replays.append(("linear", is_recomputing())))
    model(leaf(8, 4)).sum().backward()
    assert replays == [("tanh", False), ("linear", False), ("tanh", True)]


def test_a_child_that_is_added_to_a_wrapper_is_listed(wrap):
    model = nn.Sequential(wrap(nn.Linear(4, 4, bias=False)))
    model[0].probe = nn.Linear(4, 1, bias=False)
    assert list(dict(model.named_parameters())) == ["0.weight", "0.probe.weight"]


def test_data_parallel(wrap):
    plain, wrapped = (nn.DataParallel(make_model(each).npu()) for each in (unwrapped, wrap))
    assert_identical(behaviour(wrapped, "npu"), behaviour(plain, "npu"))


class WithCallables(nn.Module):
    def __init__(self, wrap):
        super().__init__()
        self.linear = nn.Linear(4, 4)
        self.method = wrap(self.project)
        self.partial = wrap(functools.partial(torch.mul, self.linear.bias))
        self.function = wrap(nn.functional.silu)
        self.builtin = wrap(torch.tanh)
        self.linear.forward = wrap(self.linear.forward)

    def project(self, x):
        return self.linear(x).sin()

    def forward(self, x):
        return self.builtin(self.function(self.partial(self.method(x))))


def saved_and_loaded(model):
    torch.save(model, stream := io.BytesIO())
    return torch.load(io.BytesIO(stream.getvalue()), weights_only=False)


@pytest.mark.parametrize("make", [make_model, WithCallables])
@pytest.mark.parametrize("clone", [copy.deepcopy, saved_and_loaded])
def test_a_copy_runs_its_own_parameters(clone, make, wrap):
    plain, twin = make(unwrapped), clone(make(wrap))
    twin.load_state_dict(plain.state_dict())
    assert_identical(behaviour(twin), behaviour(plain))


def square(x):
    return x * x


square = checkpoint_wrapper(square)


def test_a_wrapper_in_the_place_of_its_function_is_pickled_by_name():
    assert saved_and_loaded(square) is square


def test_a_wrapped_function_becomes_a_method():
    class Scaled(torch.Tensor):
        activate = checkpoint_wrapper(nn.functional.silu)

    x = leaf(3)
    assert torch.equal(x.as_subclass(Scaled).activate(), nn.functional.silu(x))


def test_a_model_that_the_first_release_pickled():
    """The sample is never written anew."""
    path = Path(__file__).with_name("samples") / "wrapped_model_0.1.0.pt"
    model = torch.load(path, weights_only=False)
    plain = nn.Sequential(nn.Sequential(nn.Tanh(), nn.Linear(2, 2), nn.Linear(2, 2), nn.Tanh()))
    plain.load_state_dict(model.state_dict())
    x = leaf(3, 2)
    assert_identical(
        *(torch.autograd.grad(m(x).sum(), [x, *m.parameters()]) for m in (model, plain))
    )
    model[0].__wrapped__[2] = nn.Linear(2, 2)  # The region before it drops its output.
    with pytest.raises(RuntimeError, match="dropped by save_output=False"):
        model(x).sum().backward()
