import pytest
import torch
from torch.nn import functional as F

HALF, FLOAT = torch.float16, torch.float32


@pytest.mark.parametrize(
    ("op", "given", "result"),
    [
        (lambda x: x @ x, FLOAT, HALF),
        (lambda x: F.conv1d(x, x[..., None]), FLOAT, HALF),
        (lambda x: F.scaled_dot_product_attention(x, x, x), FLOAT, HALF),
        (lambda x: x @ x, torch.float64, torch.float64),
        (lambda x: x.exp(), HALF, FLOAT),
        (lambda x: x.softmax(0), HALF, FLOAT),
        (lambda x: F.layer_norm(x, [2]), HALF, FLOAT),
        (lambda x: torch.ops.aten.norm.Scalar(x), HALF, FLOAT),
        (lambda x: x[0].dot(x[0].float()), HALF, FLOAT),
        (lambda x: x.relu(), HALF, HALF),
        # Where the vendor differs from CUDA.
        (lambda x: F.rms_norm(x, [2]), HALF, HALF),
        (lambda x: F.interpolate(x[None], scale_factor=2), HALF, HALF),
        (lambda x: torch.linalg.vecdot(x, x), FLOAT, FLOAT),
    ],
)
def test_the_vendors_lists(op, given, result):
    with torch.npu.amp.autocast():
        assert op(torch.ones(2, 2, dtype=given, device="npu")).dtype == result


def test_what_autocast_refuses():
    half = torch.full((2,), 0.5, dtype=HALF, device="npu")
    with torch.autocast("npu"):
        with pytest.raises(RuntimeError, match="unsafe to autocast"):
            F.binary_cross_entropy(half, half)
        with pytest.raises(RuntimeError, match="same dtype"):
            torch.vdot(half, half.float())


def test_the_cpus_autocast_does_not_reach_into_a_kernel():
    matrix = torch.randn(2, 8, 8, device="npu")
    expected = torch.linalg.matrix_exp(matrix)
    with torch.autocast("cpu"):
        assert torch.equal(torch.linalg.matrix_exp(matrix), expected)


def scaled_steps(scaler, device):
    """Three steps, of which the second overflows."""
    weight = torch.ones(2, device=device, requires_grad=True)
    optimizer = torch.optim.SGD([weight], lr=0.25)
    history = []
    for factor in (1.0, float("inf"), 1.0):
        optimizer.zero_grad()
        scaler.scale((weight * factor).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        history.append((weight[0].item(), scaler.get_scale()))
    return history


@pytest.mark.parametrize(
    "make", [torch.npu.amp.GradScaler, lambda **k: torch.GradScaler("npu", **k)]
)
def test_the_scaler_skips_an_overflow_and_adapts(make):
    scaler = make(init_scale=8.0, growth_interval=1)
    assert scaled_steps(scaler, "npu") == [(0.75, 16), (0.75, 8), (0.5, 16)]


def test_a_static_scaler_neither_skips_nor_adapts():
    restored = torch.npu.amp.GradScaler()
    restored.load_state_dict(torch.npu.amp.GradScaler(8.0, dynamic=False).state_dict())
    assert scaled_steps(restored, "npu") == [(0.75, 8), (-float("inf"), 8), (-float("inf"), 8)]
