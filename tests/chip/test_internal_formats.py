"""Which ops make a tensor in one of the card's own formats, and which refuse it."""

import pytest
import torch
import torch.nn.functional as F
import torch_npu
from torch_npu import Format, get_npu_format

import foothill


@pytest.fixture
def allowed():
    torch.npu.config.allow_internal_format = True
    yield
    torch.npu.config.allow_internal_format = False


def tiled():
    return torch_npu.npu_format_cast(torch.ones(16, 16).half().npu(), Format.FRACTAL_NZ)


def capture(function):
    with torch.npu.graph(torch.npu.NPUGraph()):
        function()


def test_an_op_without_the_compilers_route_refuses_it_and_its_views():
    for tensor in (tiled(), tiled().t()[2:]):
        with pytest.raises(
            foothill.LimitError, match="_foreach_norm do not support internal format"
        ):
            torch._foreach_norm([tensor])
    assert torch._foreach_norm([torch_npu.npu_format_cast(tiled(), Format.ND)])[0].item() == 16


def test_copies_keep_the_format_and_products_do_not():
    x = tiled()
    kept = [x.clone(), x.float(), torch.empty_like(x), x.relu()]
    assert {get_npu_format(each) for each in kept} == {Format.FRACTAL_NZ}
    assert get_npu_format(x.cpu().npu()) == get_npu_format(x @ x) == Format.ND
    made = torch_npu.empty_with_format([16, 16], dtype=torch.half, acl_format=29)
    assert (made.shape, made.dtype, get_npu_format(made)) == (x.shape, x.dtype, Format.FRACTAL_NZ)


def test_a_capture_takes_it_as_the_weight_of_a_product():
    x, weight = torch.ones(16, 16).half().npu(), tiled()
    capture(lambda: (F.linear(x, weight), F.linear(x, weight, x[0]), x.mm(weight)))


@pytest.mark.parametrize(
    "call",
    [
        lambda x, nz: nz + 1,
        lambda x, nz: nz.mm(nz),  # modelscope/ms-swift#6684
        lambda x, nz: nz @ x,
        lambda x, nz: x[None] @ nz,
        lambda x, nz: x[None].bmm(nz[None]),
        lambda x, nz: nz.addmm(x, nz),
    ],
)
def test_a_capture_takes_it_nowhere_else(call):
    x, nz = torch.ones(16, 16).half().npu(), tiled()
    assert call(x, nz).cpu().equal(call(x.cpu(), nz.cpu()))
    with pytest.raises(foothill.LimitError, match="aclop operators during NPU graph capture"):
        capture(lambda: call(x, nz))


@pytest.mark.parametrize("shape", [(1, 16), (16, 1)])
def test_a_weight_in_it_needs_two_rows_and_columns(shape):  # vllm-project/vllm-ascend#10287
    x, weight = torch.ones(4, shape[1]).half().npu(), torch.ones(shape).half().npu()
    assert F.linear(x, weight).shape == (4, shape[0])
    with pytest.raises(foothill.LimitError, match="n = 1 or k = 1 when format is FRACTAL_NZ"):
        F.linear(x, torch_npu.npu_format_cast(weight, Format.FRACTAL_NZ))


def test_a_capture_refuses_an_upload_into_one():  # vllm-project/vllm-ascend#15415
    weight, saved = tiled(), torch.ones(16, 16).half().pin_memory()
    with pytest.raises(foothill.LimitError, match="Current working aclop is Identity"):
        capture(lambda: weight.copy_(saved, non_blocking=True))


def test_a_capture_refuses_the_jit_compiler():
    x = torch.ones(2).npu()
    torch.npu.set_compile_mode(jit_compile=True)
    try:
        with pytest.raises(foothill.LimitError, match="Current working aclop is Add"):
            capture(lambda: x + x)
    finally:
        torch.npu.set_compile_mode(jit_compile=False)


@pytest.mark.usefixtures("allowed")
def test_a_convolution_makes_one_and_cannot_be_captured():
    x, weight = torch.ones(1, 3, 4, 4).npu(), torch.ones(2, 3, 1, 1).npu()
    assert get_npu_format(F.conv2d(x.half(), weight.half()).relu()) == Format.NC1HWC0
    assert get_npu_format(F.conv2d(x, weight)) == Format.NCHW
    with pytest.raises(foothill.LimitError, match="Current working aclop is Convolution"):
        capture(lambda: F.conv2d(x, weight))


@pytest.mark.usefixtures("allowed")
def test_a_convolutions_gradient_is_a_hazard():  # ultralytics/ultralytics#22270
    model = torch.nn.Conv2d(3, 16, 3).npu()
    with torch.autocast("npu", torch.float16):
        model(torch.randn(2, 3, 8, 8).npu()).float().square().mean().backward()
    with pytest.warns(foothill.LimitWarning, match="do not support internal format"):
        torch.nn.utils.clip_grad_norm_(model.parameters(), 10.0, foreach=True)


def test_a_collective_refuses_a_part_of_one(python):
    source = """
        import torch, torch.distributed as dist, torch_npu
        dist.init_process_group("hccl", store=dist.HashStore(), rank=0, world_size=1)
        x = torch_npu.npu_format_cast(torch.ones(16, 16).npu(), 29)
        dist.all_reduce(x)
        dist.all_reduce(x[8:])
    """
    error = python(source, check=False).stderr
    assert "line 6" in error and "it's storage_offset must be 0" in error and "ERR02007" in error
