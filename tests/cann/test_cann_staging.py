"""The ops that go through the host, and copies."""

import os

import pytest
import torch
import torch_npu
from cann_support import calls, fallbacks, kernels

import foothill

pytestmark = pytest.mark.on_the_double


def numbers(*shape):
    return torch.arange(float(torch.Size(shape).numel())).view(shape)


def test_a_staged_op_warns_once_and_a_value_can_be_read_without_a_warning():
    x = numbers(4).npu()
    with fallbacks() as staged:
        for _ in range(2):
            assert torch.equal(x.sin().cpu(), numbers(4).sin())
            assert x[2].item() == 2
        with foothill.allow(op="aten::cos"):
            x.cos()
    assert staged == ["aten::sin"]


def test_the_vendors_switch_refuses_a_staged_op():
    os.environ["TORCH_NPU_FALLBACK_CPU_DISABLE"] = "1"
    x = torch.ones(2, device="npu")
    assert (x + x).sum().item() == 4
    with pytest.raises(RuntimeError, match=r"'aten::sin' would execute .* on CPU"):
        x.sin()


STAGED = {
    "a type that the kernel lacks": lambda x: x.double() @ x.double(),
    "nine dimensions": lambda x: x.view(*[1] * 7, 4, 4) * 2,
    "nothing to sum": lambda x: x[:, :0] @ x[:0],
    "a beta of zero": lambda x: torch.addmm(x * torch.nan, x, x, beta=0),
    "a conjugate": lambda x: (x * 1j).conj().resolve_conj(),
    "several results": lambda x: x.sort(0, descending=True),
    "a shape that depends on values": lambda x: x[x > 6],
    "a list": lambda x: torch.cat([x, x.t(), x[:1]]),
    "indices from the host": lambda x: x.index_put_((torch.tensor([0, 3]),), x[1] + 1),
    "an out that grows": lambda x: torch.sin(x, out=x.new_empty(0)),
    "two views of a storage": lambda x: x[0].sub_(x[2]),
    "a write that no schema names": lambda x: torch.batch_norm(
        x + 1, None, None, x[0], x[1], True, 0.5, 0.1, False
    ),
}


@pytest.mark.parametrize("name", STAGED)
def test_a_staged_op_gives_the_cpus_bits(name):
    on_cpu, on_card = numbers(4, 4), numbers(4, 4).to("npu:1")
    with fallbacks() as staged:
        actual = STAGED[name](on_card), on_card
    assert staged
    expected = STAGED[name](on_cpu), on_cpu
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, check_device=False)


def test_a_fused_op_and_its_backward_are_staged():
    x = (numbers(2, 4) / 4).requires_grad_()
    on_card = x.detach().npu().requires_grad_()
    expected = torch.nn.functional.silu(x[:, :2]) * x[:, 2:]
    expected.sum().backward()
    with fallbacks() as staged:
        actual = torch_npu.npu_swiglu(on_card)
        actual.sum().backward()
    assert staged == ["npu::npu_swiglu", "npu::npu_swiglu_backward"]
    torch.testing.assert_close((actual, on_card.grad), (expected, x.grad), check_device=False)


def test_another_librarys_cpu_op_is_staged():
    @torch.library.custom_op("staging_test::negate", mutates_args=["x"], device_types="cpu")
    def negate(x: torch.Tensor) -> None:
        x.numpy()[:] *= -1

    x = numbers(3).npu()
    negate(x[1:])
    assert x.tolist() == [0, -1, -2]


def test_a_staged_op_sees_its_streams_pending_work():
    with torch.npu.stream(torch.npu.Stream()):
        x = numbers(3).pin_memory().npu(non_blocking=True) + 1
        assert x.neg().tolist() == [-1, -2, -3]


@pytest.mark.parametrize("write", ["op", "copy"])
def test_a_staged_write_leaves_the_gaps_to_another_stream(write):
    x = torch.zeros(3, 2, device="npu")
    torch.npu.synchronize()
    side, written = torch.npu.Stream(), torch.npu.Event()
    with torch.npu.stream(side):
        x[:, 0].fill_(7)
    calls()
    if write == "op":
        x[:, 1].cos_()
    else:
        x[:, 1].copy_(torch.ones(3))
    assert kernels() == ["InplaceCopy"] and not side.query()
    written.record(side)
    written.wait()
    assert x.tolist() == [[7, 1]] * 3


@pytest.mark.parametrize("dtype", ["bool", "float8_e5m2", "bfloat16", "uint32", "complex128"])
def test_any_type_and_layout_goes_up_across_and_down(dtype):
    values = (numbers(*[2] * 10) % 5).to(getattr(torch, dtype))
    scattered = torch.empty([3] * 10, dtype=values.dtype, device="npu")[(slice(0, 3, 2),) * 10]
    scattered.copy_(values)
    back = scattered.transpose(0, 9).to("npu:1").transpose(0, 9).contiguous().cpu()
    assert torch.equal(back.view(torch.uint8), values.view(torch.uint8))


def test_a_pinned_copy_that_converts_waits_for_the_download_before_it():
    pinned = torch.zeros(3).pin_memory()
    pinned.copy_(numbers(3).npu(), non_blocking=True)
    assert pinned.to("npu", torch.int32, non_blocking=True).tolist() == [0, 1, 2]


def test_a_lazy_clone_keeps_its_values():
    x = numbers(3).npu()
    by_kernel, by_staging = x._lazy_clone().mul_(2), x._lazy_clone().neg_()
    assert [t.tolist() for t in (x, by_kernel, by_staging)] == [[0, 1, 2], [0, 2, 4], [0, -1, -2]]
