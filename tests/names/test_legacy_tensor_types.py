"""`torch.npu.FloatTensor` and its kin, against the CPU's `torch.FloatTensor` and its kin."""

import pickle

import numpy as np
import pytest
import torch

pytestmark = pytest.mark.filterwarnings("ignore:The torch.npu..DtypeTensor constructors")

KINDS = ["BFloat16", "Bool", "Byte", "Char", "Double", "Float", "Half", "Int", "Long", "Short"]


@pytest.fixture(params=KINDS)
def types(request):
    name = f"{request.param}Tensor"
    return getattr(torch.npu, name), getattr(torch, name)


def test_data_and_sizes_mean_what_they_do_on_the_cpu(types):
    on_npu, on_cpu = types
    for data in ([1.0, 0.0], [[True], [False]], [], np.array([1.0, 2.0])):
        torch.testing.assert_close(on_npu(data), on_cpu(data).npu(), rtol=0, atol=0)
    for sizes in ((), (3,), (2, 3), (torch.Size([2, 3]),)):
        made, expected = on_npu(*sizes), on_cpu(*sizes)
        assert (made.shape, made.dtype, made.is_npu) == (expected.shape, expected.dtype, True)


def test_type_and_isinstance(types):
    on_npu, on_cpu = types
    for argument in (on_npu, f"torch.npu.{on_cpu.__name__}"):
        tensor = torch.ones(2).type(argument)
        assert (tensor.dtype, tensor.is_npu) == (on_cpu.dtype, True)
        assert tensor.type() == f"torch.npu.{on_cpu.__name__}"
        assert tensor.type(argument) is tensor
    assert [kind for kind in KINDS if isinstance(tensor, getattr(torch.npu, f"{kind}Tensor"))] == [
        on_cpu.__name__.removesuffix("Tensor")
    ]
    assert not isinstance(tensor.cpu(), on_npu)
    assert not isinstance(1.0, on_npu)


def test_the_class_itself(types):
    on_npu, on_cpu = types
    for attribute in ("__name__", "dtype", "layout", "is_sparse"):
        assert getattr(on_npu, attribute) == getattr(on_cpu, attribute)
    assert repr(on_npu) == repr(on_cpu).replace("torch.", "torch.npu.")
    assert pickle.loads(pickle.dumps(on_npu)) is on_npu


def test_the_card_is_the_current_one_unless_another_is_named():
    with torch.npu.device(1):
        assert torch.npu.FloatTensor([1]).device == torch.device("npu:1")
    assert torch.npu.FloatTensor([1], device="npu:1").device == torch.device("npu:1")
    with pytest.raises(RuntimeError, match="legacy constructor expects device type: npu"):
        torch.npu.FloatTensor([1], device="cpu")


def test_a_module_is_converted():
    assert isinstance(torch.nn.Linear(2, 2).type(torch.npu.HalfTensor).weight, torch.npu.HalfTensor)


def test_under_compile():
    @torch.compile(backend="eager", fullgraph=True)
    def convert(x):
        return x.type(torch.npu.HalfTensor), x.type()

    converted, name = convert(torch.ones(2, device="npu"))
    assert (converted.type(), name) == ("torch.npu.HalfTensor", "torch.npu.FloatTensor")
