"""What the chip refuses, and that nothing else is refused."""

import pytest
import torch
import torch.nn.functional as F

import foothill
from foothill import LimitError, LimitWarning

pytestmark = pytest.mark.filterwarnings("error::foothill.LimitWarning")


def ones(*shape, dtype=torch.float32):
    return torch.ones(shape, dtype=dtype).npu()


def nhwc():
    return torch.randn(2, 4, 6, 6).to(memory_format=torch.channels_last).npu()


# From the kernels' published lists, independently of the table's own rows.
LACKING = {
    "matmul": (lambda x: x @ x, [torch.float64, torch.complex64, torch.int32]),
    "bmm": (lambda x: x[None].bmm(x[None]), [torch.float64, torch.complex64, torch.int64]),
    "linear": (lambda x: F.linear(x, x, x[0]), [torch.float64, torch.complex128]),
    "silu": (F.silu, [torch.float64, torch.complex64]),
    "gelu": (F.gelu, [torch.float64]),
    "layer_norm": (lambda x: F.layer_norm(x, [2]), [torch.float64]),
    "cat": (lambda x: torch.cat([x, x]), [torch.complex128]),
    "repeat_interleave": (lambda x: x.repeat_interleave(2, dim=1), [torch.float64]),
}


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("name", LACKING)
def test_a_dtype_that_the_kernel_lacks(name, mode):
    function, lacking = LACKING[name]
    with mode():
        for dtype in lacking:
            with pytest.raises(LimitError, match=r"161002\n.*EZ1001.* not implemented for DT_"):
                function(ones(2, 2, dtype=dtype))
        for dtype in (torch.float32, torch.float16, torch.bfloat16):
            assert function(ones(2, 2, dtype=dtype)).dtype == dtype


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128, torch.int64])
def test_dtypes_that_the_kernels_have(dtype):
    x = ones(2, 2, dtype=dtype)
    assert ((x + x) * x).cumsum(0).sum().item() == 12


def test_the_error_is_in_the_cards_words():
    with pytest.raises(RuntimeError) as raised:
        F.silu(ones(2, dtype=torch.float64))
    assert str(raised.value).startswith(
        "NPU function error: call aclnnSilu failed, error code is 161002\n"
        "AclNN_Parameter_Error(EZ1001): Tensor self not implemented for DT_DOUBLE, "
        "should be in dtype support list [DT_FLOAT,DT_FLOAT16,DT_BFLOAT16,]."
    )


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.permute(*reversed(range(x.dim()))).contiguous(),
        lambda x: x.clone(),
        lambda x: x.half(),
        lambda x: x + x,
        lambda x: x.sum(0),
        lambda x: x.transpose(0, 1).cpu(),
    ],
)
def test_eight_dimensions(function):
    assert function(ones(*[2] * 8)).numel() >= 128
    with pytest.raises(LimitError, match="cannot be larger than 8 dimensions"):
        function(ones(*[2] * 9))


def test_views_and_plain_transfers_have_any_rank():
    assert ones(*[2] * 9).unsqueeze(0).view(-1).view([2] * 9).cpu().sum() == 512


def test_six_dimensions_for_matmul():
    assert (ones(*[2] * 6) @ ones(2, 2)).dim() == 6
    with pytest.raises(LimitError, match="cannot be larger than 6 dimensions"):
        ones(*[2] * 7) @ ones(2, 2)


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda f: torch.empty(1, 2, 3, 4, device="npu", memory_format=f), "creating a npu tensor"),
        (lambda f: ones(1, 2, 3, 4).contiguous(memory_format=f), "NPU contiguous operator"),
        (lambda f: ones(1, 2, 3, 4).to(memory_format=f), "contiguous_format or preserve_format"),
        (lambda f: torch.ones(1, 2, 3, 4).to("npu", memory_format=f), "or preserve_format"),
        (lambda f: torch.nn.Conv2d(2, 2, 3).npu().to(memory_format=f), "or preserve_format"),
    ],
)
def test_asking_for_channels_last(ask, words):
    assert ask(torch.contiguous_format) is not None
    with pytest.raises(LimitError, match=words):
        ask(torch.channels_last)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.pad(x, (1, 1, 1, 1)),
        lambda x: F.pad(x, (1, 1, 1, 1), "circular"),
        lambda x: F.group_norm(x, 2),
        lambda x: F.instance_norm(x),
        lambda x: F.batch_norm(x, None, None, training=True),
        lambda x: F.interpolate(x, scale_factor=2),
        lambda x: F.adaptive_avg_pool2d(x, 1),
        lambda x: F.pixel_shuffle(x, 2),
        lambda x: F.rms_norm(x, [6]),
        lambda x: x.renorm(2, 0, 1),
        lambda x: x.roll(1, 1)[..., ::2].clone().half() * torch.ones_like(x)[..., :3],
    ],
)
def test_an_image_that_already_is_channels_last(function):
    x = nhwc().requires_grad_()
    function(x).sum().backward()
    assert x.grad.shape == x.shape


def test_convolution_gives_contiguous_results():
    x, weight = nhwc(), torch.randn(3, 4, 3, 3)
    result = F.conv2d(x, weight.npu())
    assert result.is_contiguous() and torch.equal(result.cpu(), F.conv2d(x.cpu(), weight))


def test_attention_is_no_fallback_in_either_direction():
    x = ones(1, 2, 4, 8).requires_grad_()
    F.scaled_dot_product_attention(x, x, x, is_causal=True).sum().backward()
    assert x.grad.sum().item() == pytest.approx(64)


def test_a_fallback_warns_once_for_each_overload(python):
    source = """
        import torch, warnings
        warnings.simplefilter("always")
        x = torch.full((2,), 3.0).npu()
        print(x.lgamma().tolist() == x.lgamma().cpu().tolist(), torch.fmax(x, x).tolist())
        torch.linalg.eigh(torch.eye(2).npu()), torch.nn.functional.gelu(x), x.argmax()
    """
    result = python(source)
    named = [line.split("'")[1] for line in result.stderr.splitlines() if "CAUTION" in line]
    assert named == ["aten::lgamma.out", "aten::fmax.out", "aten::_linalg_eigh.eigenvalues"]
    assert result.stdout == "True [3.0, 3.0]\n"


def test_fallbacks_can_be_disabled(monkeypatch):
    monkeypatch.setenv("TORCH_NPU_FALLBACK_CPU_DISABLE", "1")
    with pytest.raises(LimitError, match=r"'aten::poisson' would execute .* is disabled by TORCH"):
        torch.poisson(ones(2))


@pytest.mark.foothill_allow(op="digamma")
def test_a_fallback_makes_the_host_wait():
    x = ones(2)
    with (
        pytest.raises(RuntimeError, match="makes the host wait"),
        torch.npu.graph(torch.npu.NPUGraph()),
    ):
        x.digamma()


def test_warn_goes_on_and_warns_once_for_each_line(limits):
    limits("warn")
    x = ones(2, 2, dtype=torch.float64)
    with pytest.warns(LimitWarning, match="would refuse this aten::matmul") as caught:
        results = [x @ x for _ in range(3)]
    assert len(caught) == 1 and results[2].tolist() == [[2, 2], [2, 2]]


def test_an_allowance_covers_what_it_names():
    x = ones(2, 2, dtype=torch.float64)
    with foothill.allow(op="matmul"):
        assert (x @ x).sum().item() == 8
        with pytest.raises(LimitError):
            F.silu(x)
    with foothill.allow(at="test_chip_limits.py"):
        assert F.silu(x).dtype == torch.float64


def test_the_backward_of_an_allowed_composite_is_not_judged_again():
    x = ones(2, 2, dtype=torch.float64).requires_grad_()
    with foothill.allow(op="matmul"):
        y = x @ x
    y.backward(x.detach())
    assert x.grad.tolist() == [[4, 4], [4, 4]]


def test_nothing_is_known_of_the_limits_of_jit_compile():
    torch.npu.set_compile_mode(jit_compile=True)
    try:
        assert F.silu(ones(2, dtype=torch.float64)).dtype == torch.float64
    finally:
        torch.npu.set_compile_mode(jit_compile=False)


def test_the_310p_has_no_bfloat16(python):
    source = """
        import torch
        x = torch.ones(2, dtype=torch.bfloat16).npu()
        print(torch.npu.is_bf16_supported(), (torch.ones(2).half().npu() * 2).tolist())
        x * 2
    """
    result = python(source, ["--chip", "310p"], check=False)
    assert result.stdout == "False [2.0, 2.0]\n"
    assert "not implemented for DT_BFLOAT16" in result.stderr


def test_a_value_of_jit_compile_that_looks_like_off_and_is_on_warns():
    try:
        with pytest.warns(LimitWarning, match="jitCompile=False turns the JIT compiler on"):
            torch.npu.set_option({"jitCompile": False})
        assert not torch.npu.is_jit_compile_false()
    finally:
        torch.npu.set_option({"jitCompile": "disable"})


@pytest.mark.parametrize("backend", [None, "npu"])
def test_max_pooling_takes_no_dilation(backend):
    pool = torch.compile(F.max_pool2d, backend=backend) if backend else F.max_pool2d
    assert pool(ones(1, 1, 4, 4), 2).shape == (1, 1, 2, 2)
    with pytest.raises(RuntimeError, match="only support 1, but got dilationH:1, dilationW:2"):
        pool(ones(1, 1, 4, 4), 2, dilation=(1, 2))
