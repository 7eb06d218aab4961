"""How ops behave on the device, beyond the values that the bundled suite compares."""

import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.nn import functional as F

MIXED = "Expected all tensors to be on the same device"


def same(on_device, on_cpu):
    return on_device.is_npu and torch.equal(on_device.cpu(), on_cpu)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda npu, cpu: npu + cpu,
        lambda npu, cpu: cpu @ npu,
        lambda npu, cpu: npu + npu.to("npu:1"),
        lambda npu, cpu: npu * npu.sum().to("npu:1"),
        lambda npu, cpu: torch.cat([npu, cpu]),
        lambda npu, cpu: torch.add(npu, 1, out=cpu),
        lambda npu, cpu: cpu.sum().add_(npu.sum()),
        lambda npu, cpu: cpu.index_select(0, npu[0].long()),
        lambda npu, cpu: npu.index_select(0, cpu[0].long()),
        lambda npu, cpu: cpu[npu[0].long()],
        lambda npu, cpu: F.conv1d(npu[None], cpu[None]),
        lambda npu, cpu: F.layer_norm(npu, [2], cpu[0]),
        lambda npu, cpu: F.embedding(npu.long(), cpu),
        lambda npu, cpu: torch._foreach_add([npu], [cpu]),
    ],
)
def test_mixed_devices_are_refused(mistake):
    with pytest.raises(RuntimeError, match=MIXED):
        mistake(torch.ones(2, 2, device="npu"), torch.ones(2, 2))


def test_the_refusal_names_the_argument_and_both_devices():
    with pytest.raises(RuntimeError, match=r"mat2 is on cpu, different .* on npu:1 .*aten::mm"):
        torch.ones(2, 2, device="npu:1") @ torch.ones(2, 2)


def test_host_scalars_and_indices_are_legal():
    values = torch.arange(4.0)
    on_device, index = values.npu(), torch.tensor([3, 0])
    assert same(torch.tensor(2.0) * on_device, 2 * values)
    assert same(on_device[index], values[index])
    on_device[values > 1] = torch.tensor(9.0)
    assert on_device.tolist() == [0, 1, 9, 9]


def test_a_host_storage_cannot_be_set():
    with pytest.raises(RuntimeError, match="devices must match"):
        torch.ones(2, device="npu").set_(torch.ones(2).untyped_storage())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("kind", "make"),
    [
        ("Sparse", lambda dense: dense.to_sparse()),
        ("Sparse", lambda dense: dense.to_sparse_csr()),
        ("Sparse", lambda dense: dense.cpu().to_sparse_csr().npu()),
        ("Nested", lambda dense: torch.nested.nested_tensor([dense, dense[:1]])),
        ("Nested", lambda dense: torch.nested.nested_tensor([dense.cpu()]).npu()),
        ("Quantized", lambda dense: torch.quantize_per_tensor(dense, 0.1, 0, torch.qint8)),
        ("Quantized", lambda d: torch.quantize_per_tensor(d.cpu(), 0.1, 0, torch.qint8).to("npu")),
    ],
)
def test_other_layouts_get_a_clear_error(kind, make):
    with pytest.raises(NotImplementedError, match=f"{kind} tensors are not supported on npu"):
        make(torch.eye(2, device="npu"))


def test_moving_a_module_keeps_its_parameters():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2), nn.LazyLinear(1))
    model[1].weight = weight = model[0].weight
    model.npu()
    assert model[0].weight is model[1].weight is weight and weight.is_npu
    assert model(torch.ones(2, device="npu")).is_npu
    weight.data = weight.data.cpu()
    assert weight.is_cpu


def test_conjugate_and_negative_views_copy_both_ways():
    values = torch.tensor([1 + 2j, 3 - 4j])
    assert same(values.conj().npu(), values.conj())
    assert same(values.npu().conj(), values.conj())
    assert same(values.npu().conj().imag, -values.imag)
    target = torch.empty_like(values, device="npu")
    target.conj().copy_(values)
    assert same(target, values.conj())


def test_a_zero_tensor_has_no_data_and_acts_as_zeros():
    zeros = torch._efficientzerotensor(3, device="npu:1")
    assert zeros.device == torch.device("npu:1") and zeros.data_ptr() == 0
    assert zeros.cos().tolist() == [1, 1, 1]
    assert torch.ones(3).copy_(zeros).tolist() == [0, 0, 0]


def test_overlapping_arguments_are_refused_as_on_the_cpu():
    values = torch.arange(6.0, device="npu")
    for overlapping in (values[1:].add_, values[1:].copy_):
        with pytest.raises(RuntimeError, match="refer to a single memory location"):
            overlapping(values[:-1])


def test_out_grows_the_storage_that_its_views_share():
    out = torch.zeros(2, device="npu")
    view = out[:]
    torch.arange(1.0, 1001.0, out=out.resize_(0))
    assert out.shape == (1000,) and view.tolist() == [1, 2]
    assert view.data_ptr() == out.data_ptr()


def test_a_freed_storage_raises_and_can_be_refilled():
    tensor = torch.ones(100, device="npu")
    tensor.untyped_storage().resize_(0)
    for use in (tensor.sum, tensor.cpu, tensor.zero_, tensor.clone):
        with pytest.raises(RuntimeError, match="out of bounds for storage of size 0"):
            use()
    tensor.untyped_storage().resize_(400)
    assert tensor.fill_(2).sum().item() == 200


def test_resizing_keeps_the_contents_and_the_card():
    tensor = torch.arange(4, device="npu:1")
    tensor.resize_(1_000_000)
    assert tensor[:4].tolist() == [0, 1, 2, 3]
    assert tensor.untyped_storage().device == torch.device("npu:1")


def test_a_lazy_clone_parts_from_its_twin_on_a_write():
    original = torch.ones(4, device="npu") + 1
    twin = original._lazy_clone()
    original.mul_(2)
    assert (original.tolist(), twin.tolist()) == ([4] * 4, [2] * 4)


def test_an_op_with_a_thousand_arguments():
    rows = list(torch.arange(1000.0, device="npu").split(1))
    assert same(torch.cat(rows + rows[:20]), torch.cat([torch.arange(1000.0), torch.arange(20.0)]))


def test_inference_mode():
    outside = torch.ones(2, device="npu")
    with torch.inference_mode():
        inside = (outside.add_(1) * 2).add_(1)
    assert inside.is_inference() and not outside.is_inference()
    assert (inside + outside).tolist() == [7, 7]


def test_deterministic_mode_fills_new_memory():
    torch.use_deterministic_algorithms(True)
    try:
        assert torch.empty(3, device="npu").isnan().all()
    finally:
        torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize(
    "transform",
    [
        lambda f, x: torch.func.vmap(torch.func.grad(f))(x),
        lambda f, x: torch.func.jvp(f, (x,), (x,))[1],
        lambda f, x: torch.func.hessian(f)(x),
        lambda f, x: torch.func.functionalize(f)(x),
    ],
)
def test_function_transforms(transform):
    def function(x):
        return (x.sin().mul_(2) * x.softmax(-1)).sum()

    values = torch.randn(3, 4)
    assert same(transform(function, values.npu()), transform(function, values))


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_attention_under_vmap_and_on_fake_tensors():
    def attend(x):
        return F.scaled_dot_product_attention(x, x, x, is_causal=True)

    values = torch.randn(2, 1, 2, 8, 4)
    assert same(torch.vmap(attend)(values.npu()), torch.vmap(attend)(values))
    with FakeTensorMode():
        assert attend(torch.empty(1, 2, 8, 4, device="npu")).shape == (1, 2, 8, 4)


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
@torch.no_grad()
def test_an_encoder_with_a_padding_mask_stays_dense():
    encoder = nn.TransformerEncoder(
        nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 1
    ).eval()
    inputs, padding = torch.randn(2, 3, 8), torch.tensor([[0, 0, 1], [0, 1, 1]]).bool()
    expected = encoder(inputs, src_key_padding_mask=padding)
    actual = copy.deepcopy(encoder).npu()(inputs.npu(), src_key_padding_mask=padding.npu())
    torch.testing.assert_close(actual.cpu()[~padding], expected[~padding])


def test_a_third_party_op_with_only_a_cpu_kernel():
    @torch.library.custom_op("tests::through_numpy", mutates_args=["calls"], device_types="cpu")
    def through_numpy(x: torch.Tensor, calls: torch.Tensor) -> list[torch.Tensor]:
        calls += 1
        return [torch.from_numpy(np.sort(x.numpy())), x * 2]

    calls = torch.zeros(1, device="npu:1")
    ordered, doubled = through_numpy(torch.tensor([3.0, 1.0], device="npu:1"), calls)
    assert (ordered.tolist(), doubled.tolist(), calls.item()) == ([1, 3], [6, 2], 1)
    assert ordered.device == doubled.device == calls.device


def test_a_third_party_kernel_may_keep_its_argument_and_its_result():
    kept = []
    with torch.library._scoped_library("tests", "FRAGMENT") as library:
        library.define("keep(Tensor x) -> Tensor")
        library.impl("keep", lambda x: kept.extend([x, x + 1]) or kept[1], "CPU")
        library.define("tail(Tensor(a) x) -> Tensor(a)")
        library.impl("tail", lambda x: x[1:], "CPU")
        library.define("nowhere(Tensor x) -> Tensor")

        result = torch.ops.tests.keep(torch.ones(2**20, device="npu"))
        torch.npu.empty_cache()
        result.zero_()
        assert [(tensor.device.type, tensor[0].item()) for tensor in kept] == [
            ("cpu", 1),
            ("cpu", 2),
        ]
        assert torch.ops.tests.tail(result).data_ptr() == result[1:].data_ptr()
        with pytest.raises(NotImplementedError, match="'tests::nowhere' has no kernel for npu"):
            torch.ops.tests.nowhere(result)
