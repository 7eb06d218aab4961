"""Where the chip's result is not the CPU's, eagerly and under torch.compile."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import foothill

pytestmark = pytest.mark.filterwarnings("ignore:Device do not support double")
POINTS = torch.linspace(-3, 3, 13)
each_backend = pytest.mark.parametrize("backend", ["inductor", "npu", "npugraphs"])


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def with_gradient(function, x):
    leaf = x.detach().requires_grad_()
    result = function(leaf)
    return result.cpu(), torch.autograd.grad(result.sum(), leaf)[0].cpu()


def tanh_gelu(x):
    return F.gelu(x, approximate="tanh")


def test_gelu_uses_tanh():
    assert_close(
        with_gradient(F.gelu, POINTS.npu()), with_gradient(tanh_gelu, POINTS), rtol=0, atol=0
    )
    with torch.inference_mode():
        assert torch.equal(F.gelu(POINTS.npu()).cpu(), tanh_gelu(POINTS))
    assert not torch.equal(F.gelu(POINTS), tanh_gelu(POINTS))


def test_gelu_is_exact_on_request(monkeypatch, limits):
    def is_exact():
        return torch.equal(F.gelu(POINTS.npu()).cpu(), F.gelu(POINTS))

    with foothill.allow(op="gelu"):
        assert is_exact()
    with monkeypatch.context() as patch:
        patch.setenv("TORCH_NPU_USE_COMPATIBLE_IMPL", "1")
        assert is_exact()
    limits("off")
    assert is_exact()


def test_only_a_plain_cast_to_double_gives_float():
    x = POINTS.npu()
    assert x.double().dtype == x.to(torch.float64).dtype == x.long().double().dtype == torch.float32
    with torch.inference_mode():
        assert x.double().dtype == torch.float32
    real = [
        x.to("npu", torch.float64),
        POINTS.double().npu().double(),
        torch.zeros(1, dtype=torch.float64, device="npu"),
        x.sum(dtype=torch.float64),
        x + POINTS.double().npu(),
    ]
    assert {each.dtype for each in real} == {torch.float64}


def test_the_gradient_of_a_double_is_a_double():
    scale = torch.tensor(2.0, dtype=torch.float64, device="npu", requires_grad=True)
    (POINTS.npu().abs() * scale).sum().backward()
    assert scale.grad.dtype == torch.float64 and scale.grad.item() == 21


def test_the_cast_warns_once_and_printing_never(python):
    source = """
        import torch, sys, warnings
        warnings.simplefilter("always")
        x = torch.tensor([0.5, 2]).npu()
        print(x, x > 1, file=sys.stderr)
        x.double(), x.double()
    """
    printed, *rest = python(source).stderr.splitlines()
    assert (
        printed == "tensor([0.5000, 2.0000], device='npu:0') tensor([False,  True], device='npu:0')"
    )
    assert "".join(rest).count("not support double dtype now, dtype cast replace with float.") == 1


@each_backend
def test_numerics_under_compile(backend):
    compiled = torch.compile(lambda x: F.gelu(x).double(), backend=backend, fullgraph=True)
    expected = with_gradient(tanh_gelu, POINTS)
    assert_close(with_gradient(compiled, POINTS.npu()), expected, rtol=0, atol=2e-6)
    with torch.inference_mode():
        assert_close(compiled(POINTS.npu()).cpu(), expected[0], rtol=0, atol=2e-6)


@each_backend
@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: F.silu(x + 1), "aclnnSilu"),
        (lambda x: x.repeat_interleave(2, dim=1), "DT_DOUBLE"),
        (lambda x: x.view([1] * 8 + [-1]) + 1, "8 dimensions"),
        (lambda x: x.contiguous(memory_format=torch.channels_last), "NPU contiguous operator"),
    ],
)
def test_limits_under_compile(backend, function, words):
    with pytest.raises(RuntimeError, match=words):
        torch.compile(function, backend=backend)(torch.ones(1, 2, 3, 4, dtype=torch.float64).npu())


def test_a_finding_under_compile_names_the_traced_line(limits):
    def function(x):
        return F.silu(x)

    limits("warn")
    with pytest.warns(foothill.LimitWarning) as caught:
        torch.compile(function, backend="npu")(POINTS.double().npu())
    assert len(caught) == 1
    limits("error")
    torch.compiler.reset()
    with foothill.allow(at=f"test_chip_numerics.py:{function.__code__.co_firstlineno + 1}"):
        result = torch.compile(function, backend="npu")(POINTS.double().npu())
    assert_close(result.cpu(), F.silu(POINTS.double()))


@pytest.mark.filterwarnings("error::foothill.LimitWarning")
def test_no_false_alarm_under_compile_and_no_recompilation_for_a_new_shape():
    def function(x):
        return F.scaled_dot_product_attention(x, x, x) @ F.pad(x, (1, 1)).transpose(2, 3)[:, :, 2:]

    counter = torch._dynamo.testing.CompileCounterWithBackend("npu")
    compiled = torch.compile(function, backend=counter, dynamic=True, fullgraph=True)
    for length in (5, 7):
        x = torch.randn(2, 3, length, 8).to(memory_format=torch.channels_last)
        assert_close(
            with_gradient(compiled, x.npu()), with_gradient(function, x), atol=1e-4, rtol=1e-4
        )
    assert counter.frame_count == 1


def test_the_vendors_grad_scaler_gives_no_warning_of_float64(python):
    source = """
        import torch
        weight = torch.ones(2, device="npu", requires_grad=True)
        scaler = torch.npu.amp.GradScaler()
        scaler.scale(weight.sum()).backward()
        scaler.step(torch.optim.SGD([weight], lr=0.5))
        print(weight.tolist())
    """
    result = python(source)
    assert (result.stdout, result.stderr) == ("[0.5, 0.5]\n", "")
