"""The ops that run on the card's own kernels, against the CPU."""

import itertools
import os

import pytest
import torch
import torch.nn.functional as F
import torch_npu
from cann_support import calls, fallbacks, kernels, levels

pytestmark = pytest.mark.on_the_double

FLOATS = [torch.float32, torch.float16, torch.bfloat16]
INEXACT = [*FLOATS, torch.float64, torch.complex64, torch.complex128]
ALL = [*INEXACT, torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]


def rms_norm(x, gamma):
    if x.is_npu:
        return torch_npu.npu_rms_norm(x, gamma, 1e-3)
    rstd = (x.float().square().mean(-1, keepdim=True) + 1e-3).rsqrt()
    return (x * rstd * gamma).to(x.dtype), rstd


def add_rms_norm(x, y, gamma):
    if x.is_npu:
        return torch_npu.npu_add_rms_norm(x, y, gamma, 1e-3)
    return *rms_norm(x + y, gamma), x + y


def into(op):
    return lambda *inputs: op(*inputs, out=inputs[0].new_empty(0))


# The kernel, its dtypes, and an op of two 4x4 matrices and a vector of four.
CASES = {
    "copy_": ("InplaceCopy", ALL, lambda a, b, v: a.copy_(v)),
    "to": ("Cast", ALL[:4], lambda a, b, v: a.to(torch.int16)),
    "fill_": ("InplaceFillScalar", ALL, lambda a, b, v: a.fill_(3)),
    "fill_ with a number": ("InplaceFillScalar", ALL, lambda a, b, v: a.fill_(torch.tensor(3))),
    "fill_ with a tensor": ("InplaceCopy", ALL, lambda a, b, v: a.fill_(v[1])),
    "zero_": ("InplaceZero", ALL, lambda a, b, v: a.zero_()),
    "add": ("Add", ALL, lambda a, b, v: a + v),
    "add_": ("Add", ALL[:6] + ALL[7:], lambda a, b, v: a.add_(b, alpha=2)),
    "add into": ("Add", ALL, lambda a, b, v: into(torch.add)(a, b)),
    "add a number": ("Adds", ALL, lambda a, b, v: torch.add(a, 1.5, alpha=2)),
    "add to a number": ("Add", ALL, lambda a, b, v: torch.add(torch.tensor(2), a, alpha=3)),
    "mul": ("Mul", ALL, lambda a, b, v: a * b),
    "mul by itself": ("Mul", ALL, lambda a, b, v: a.mul_(a)),
    "mul by a number": ("Muls", ALL, lambda a, b, v: a * 3),
    "mul by a complex number": ("Muls", ALL[3:], lambda a, b, v: a * 2j),
    "div": ("Div", ALL, lambda a, b, v: a / v),
    "div by a large number": ("Divs", ALL, lambda a, b, v: a * 100 / 70000),
    "silu": ("Silu", FLOATS, lambda a, b, v: F.silu(a)),
    "silu_": ("Silu", FLOATS, lambda a, b, v: F.silu(a, inplace=True)),
    "gelu": ("GeluV2", FLOATS, lambda a, b, v: F.gelu(a)),
    "gelu by tanh": ("GeluV2", FLOATS, lambda a, b, v: F.gelu(a, approximate="tanh")),
    "npu_gelu": ("GeluV2", FLOATS, lambda a, b, v: (torch_npu.npu_gelu if a.is_npu else F.gelu)(a)),
    "mm": ("Mm", FLOATS, lambda a, b, v: a[:3] @ b[:, :2]),
    "mm into": ("Mm", FLOATS, lambda a, b, v: into(torch.mm)(a, b)),
    "bmm": ("BatchMatMul", FLOATS, lambda a, b, v: a.unflatten(0, (2, 2)) @ b.expand(2, 4, 4)),
    "dot": ("Matmul", FLOATS, lambda a, b, v: a[1] @ v),
    "mv": ("Matmul", FLOATS, lambda a, b, v: a[:3] @ v),
    "addmm": ("Addmm", FLOATS, lambda a, b, v: torch.addmm(v, a[:3], b, beta=0.5, alpha=2)),
    "softmax": ("Softmax", ALL[:4], lambda a, b, v: a.softmax(-2)),
    "layer_norm": (
        "LayerNorm",
        FLOATS,
        lambda a, b, v: torch.native_layer_norm(a, [4], v, b[0], 0.1),
    ),
    "bare layer_norm": ("LayerNorm", FLOATS, lambda a, b, v: F.layer_norm(a, [4, 4])),
    "npu_rms_norm": ("RmsNorm", FLOATS, lambda a, b, v: rms_norm(a, v)),
    "npu_add_rms_norm": ("AddRmsNorm", FLOATS, add_rms_norm),
    "embedding": (
        "Embedding",
        ALL,
        lambda a, b, v: F.embedding(torch.tensor([[3, 0, 3]]).to(a.device), a),
    ),
    "sum": ("ReduceSum", ALL, lambda a, b, v: a.sum()),
    "sum along": ("ReduceSum", ALL, lambda a, b, v: a.sum(-2, keepdim=True)),
    "sum of one": ("ReduceSum", ALL, lambda a, b, v: v[1].sum(0, keepdim=True)),
    "mean": ("Mean", INEXACT, lambda a, b, v: a.mean(1)),
    "mean as": ("Mean", ALL[:4], lambda a, b, v: a.mean(dtype=torch.float64)),
}

LAYOUTS = {
    "contiguous": lambda storage: storage[:16].view(4, 4),
    "transposed": lambda storage: storage[3:19].view(4, 4).t(),
    "with gaps": lambda storage: storage[5:].as_strided((4, 4), (11, 2), 5),
}


def storages(dtype):
    """Eighths, which every floating type holds exactly."""
    values = torch.randint(1, 24, (2, 3, 64), generator=torch.Generator().manual_seed(0))
    if dtype.is_complex:
        return torch.complex(values[0] / 8, values[1] / 8).to(dtype)
    return (values[0] / 8 - 1.0625 if dtype.is_floating_point else values[0] % 7).to(dtype)


@pytest.mark.parametrize("name", CASES)
def test_an_op_runs_on_its_kernel_and_agrees_with_the_cpu(name):
    kernel, dtypes, op = CASES[name]
    for dtype, layout in itertools.product(dtypes, LAYOUTS):

        def run(whole, view=LAYOUTS[layout]):
            a, b, v = (row.clone() for row in whole)
            return op(view(a), view(b), view(v)[1]), a

        on_card = storages(dtype).to("npu:1")
        calls()
        with fallbacks() as staged:
            actual = run(on_card)
        assert kernel in kernels() and staged == [], (dtype, layout, staged)
        torch.testing.assert_close(
            actual,
            run(storages(dtype)),
            check_device=False,
            equal_nan=True,
            msg=lambda text, case=(dtype, layout): f"{case}: {text}",
            **({"rtol": 2e-2, "atol": 2e-2} if dtype in FLOATS[1:] else {}),
        )


def test_types_are_promoted_and_strides_kept_as_on_the_cpu():
    for left, right in itertools.product(ALL, ALL):
        a, b = storages(left)[:, :4].t(), storages(right)[0, 1]
        if torch.result_type(a, b) != torch.complex32:
            actual = a.t().contiguous().npu().t() * b.npu()
            torch.testing.assert_close(actual.cpu(), a * b, check_stride=True)


def test_an_op_without_elements_launches_nothing():
    with fallbacks() as staged:
        empty = torch.zeros(0, 3, device="npu")
        assert ((empty + 1) @ torch.empty(3, 2, device="npu")).shape == (0, 2)
    assert kernels() == staged == []


def test_the_host_does_not_wait_for_a_kernel():
    x = torch.ones(4, 4).npu()
    calls()
    result = F.silu(x @ x + 1).sum()
    assert not [name for name in calls() if "Synchronize" in name]
    assert not torch.npu.current_stream().query()
    assert result.item() == pytest.approx(16 * F.silu(torch.tensor(5.0)).item())


BAD_CALLS = {
    "shapes": lambda x: x + x[:2, :2],
    "inner sizes": lambda x: x @ x[:2],
    "two types": lambda x: x @ x.half(),
    "a narrowing result": lambda x: x.long().div_(2),
    "a fractional alpha": lambda x: torch.add(x.long(), 1, alpha=0.5),
    "an overlap": lambda x: x.view(-1)[1:].add_(x.view(-1)[:-1]),
    "a repeated element": lambda x: x[0].expand(3, 3).mul_(2),
    "an overflow": lambda x: x.byte().fill_(300),
    "a dimension": lambda x: x.sum(2),
    "a dimension twice": lambda x: x.mean((0, -2)),
    "the mean of integers": lambda x: x.long().mean(),
    "an approximation": lambda x: F.gelu(x, approximate="erf"),
    "a normalized shape": lambda x: F.layer_norm(x, [2]),
}


def test_a_bad_call_gets_the_cpus_error():
    for name, call in BAD_CALLS.items():
        errors = []
        for device in ("cpu", "npu"):
            with pytest.raises((RuntimeError, IndexError)) as raised:
                call(torch.ones(3, 3, device=device))
            errors.append((raised.type, str(raised.value)))
        assert errors[0] == errors[1], (name, errors)


def test_no_kernel_sees_another_device_or_a_freed_storage():
    x = torch.ones(3, device="npu")
    for other in (x.cpu(), x.to("npu:1")):
        with pytest.raises(RuntimeError, match="Expected all tensors to be on the same device"):
            x + other
    x.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="out of bounds for storage of size 0"):
        x + 1


@pytest.mark.filterwarnings("ignore")
def test_the_deterministic_level_reaches_the_card():
    def levels_of_a_kernel(device="npu:0"):
        torch.ones(1, device=device)
        return levels()

    torch.npu.set_deterministic_level(2)  # Before CANN has started.
    assert levels_of_a_kernel() == levels_of_a_kernel("npu:1") == [2, 2]
    with torch.npu.npugraph_ex.scope.deterministic(3):
        assert levels_of_a_kernel() == [3, 3]
    assert levels_of_a_kernel() == [2, 2]
    torch.use_deterministic_algorithms(False)
    assert levels_of_a_kernel("npu:1") == levels_of_a_kernel() == [0, 0]
    torch.use_deterministic_algorithms(True)
    assert levels_of_a_kernel() == [1, 1]


@pytest.mark.filterwarnings("ignore")
def test_before_cann_9_2_the_second_level_is_an_option_of_its_own_and_there_is_no_third():
    os.environ["FAKE_VERSION"] = "90100000"
    torch.npu.set_deterministic_level(2)
    torch.ones(1, device="npu")
    assert levels() == [1, 2]
    with pytest.raises(RuntimeError, match="level=3 requires newer CANN"):
        torch.npu.set_deterministic_level(3)


def test_a_card_and_its_streams_are_set_up_as_the_vendor_does():
    os.environ["FAKE_CHIP"] = "Ascend310P3"  # The double refuses another mode or cube type there.
    x = torch.ones(2, 2).npu()
    assert (x.mm(x).cpu() == 2).all()
    set_up = {"aclrtSetDeviceSatMode", "aclrtSetOpExecuteTimeOut", "aclrtSetStreamFailureMode"}
    assert {*set_up, "aclnnMm"} <= set(calls())
