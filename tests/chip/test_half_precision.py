"""Half precision is computed in float32 and rounded once, and the card takes more than the CPU."""

import functools
import json

import pytest
import torch
import torch.nn.functional as F

import foothill

HALVES = [torch.float16, torch.bfloat16]

# A function of random tensors, and their shapes.
WIDENED = {
    "mm": (torch.mm, [(33, 70), (70, 9)]),
    "one row": (lambda x, w: x @ w.t(), [(1, 700), (90, 700)]),
    "one row, bias": (F.linear, [(1, 700), (90, 700), (90,)]),
    "addmm": (functools.partial(torch.addmm, beta=0.3, alpha=0.7), [(9,), (33, 70), (70, 9)]),
    "baddbmm": (functools.partial(torch.baddbmm, beta=0.3), [(3, 1, 9), (3, 5, 70), (3, 70, 9)]),
    "addbmm": (torch.addbmm, [(5, 9), (6, 5, 70), (6, 70, 9)]),
    "addmv": (functools.partial(torch.addmv, beta=0.3), [(33,), (33, 70), (70,)]),
    "addr": (functools.partial(torch.addr, beta=0.3, alpha=0.7), [(9, 7), (9,), (7,)]),
    "conv2d": (F.conv2d, [(2, 6, 9, 9), (4, 6, 3, 3), (4,)]),
    "conv_transpose1d": (F.conv_transpose1d, [(2, 6, 9), (6, 4, 3)]),
    "attention": (F.scaled_dot_product_attention, [(2, 2, 9, 8)] * 3),
    "layer_norm": (lambda x, w, b: F.layer_norm(x, [16], w, b), [(40, 16), (16,), (16,)]),
    "batch_norm": (lambda x: F.batch_norm(x, None, None, training=True), [(9, 3, 5)]),
    "log_softmax": (lambda x: x.log_softmax(-1), [(9, 40)]),
    "add": (lambda x, y: x.add(y, alpha=0.3), [(99,), (99,)]),
    "sub": (lambda x: x - 0.1, [(99,)]),
    "prod": (lambda x: x.prod(1), [(9, 7)]),
    "mse_loss": (functools.partial(F.mse_loss, reduction="none"), [(99,), (99,)]),
    "with_logits": (
        functools.partial(F.binary_cross_entropy_with_logits, reduction="none"),
        [(99,)] * 2,
    ),
    "grid_sample": (
        functools.partial(F.grid_sample, align_corners=False),
        [(2, 3, 6, 6), (2, 5, 5, 2)],
    ),
    "linear interpolation": (lambda x: F.interpolate(x, 13, mode="linear"), [(2, 3, 7)]),
    "trilinear": (lambda x: F.interpolate(x, 5, mode="trilinear"), [(1, 2, 3, 3, 3)]),
}
# The CPU has no kernel for these in half precision.
LACKING = {
    "cdist": (torch.cdist, [(5, 4), (6, 4)]),
    "pdist": (F.pdist, [(6, 4)]),
    "avg_pool3d": (lambda x: F.avg_pool3d(x, 2), [(1, 2, 4, 4, 4)]),
    "antialias": (lambda x: F.interpolate(x, 3, mode="bilinear", antialias=True), [(1, 2, 8, 8)]),
    "inverse": (torch.inverse, [(3, 3)]),
}


def inputs(shapes, dtype):
    torch.manual_seed(0)
    return [torch.randn(shape).to(dtype) for shape in shapes]


def error(result, exact):
    return (result.detach().cpu().double() - exact).abs().mean().item()


def captured(function, *arguments):
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        result = function(*arguments)
    graph.replay()
    return result


@pytest.mark.parametrize("dtype", HALVES, ids=str)
@pytest.mark.parametrize("name", WIDENED | LACKING)
def test_the_result_is_as_good_as_the_exact_one_rounded_once(name, dtype):
    function, shapes = (WIDENED | LACKING)[name]
    given = inputs(shapes, dtype)
    exact = function(*(each.double() for each in given))
    on_card = [each.npu() for each in given]
    if (name, dtype) == ("inverse", torch.bfloat16):
        with pytest.raises(RuntimeError, match="not implemented for DT_BFLOAT16"):
            function(*on_card)
        return
    result = function(*on_card)
    assert result.dtype == dtype
    assert error(result, exact) <= 1.01 * error(exact.to(dtype), exact)
    if name != "inverse":  # It makes the host wait.
        assert torch.equal(captured(function, *on_card), result)


@pytest.mark.parametrize("name", WIDENED)
def test_gradients_are_no_worse_than_the_cpus(name):
    function, shapes = WIDENED[name]

    def gradients(device, dtype):
        given = [each.to(device, dtype).requires_grad_() for each in inputs(shapes, torch.bfloat16)]
        result = function(*given)
        (weights,) = inputs([result.shape], torch.bfloat16)
        return torch.autograd.grad(result, given, weights.flip(0).to(device, dtype))

    exact = gradients("cpu", torch.float64)
    ours, cpus = (
        sum(map(error, gradients(device, torch.bfloat16), exact)) for device in ("npu", "cpu")
    )
    assert ours <= 1.05 * cpus


@pytest.mark.parametrize(
    "shapes", [[(1100, 40), (40, 2100)], [(9, 300, 400), (9, 400, 350)]], ids=str
)
def test_a_product_of_many_tiles_is_right_and_takes_no_more_of_the_card(shapes):
    # Small integers, whose products are exact in any order.
    first, second = (each.round() for each in inputs(shapes, torch.float16))
    on_card = first.npu(), second.mT.contiguous().npu().mT
    torch.npu.reset_peak_memory_stats()
    result = torch.matmul(*on_card)
    assert torch.npu.max_memory_allocated() == torch.npu.memory_allocated()
    assert torch.equal(result.cpu().float(), first.float() @ second.float())


def test_a_large_tensor_is_updated_in_place():
    weight, step = inputs([(1500, 1500)] * 2, torch.bfloat16)
    expected = weight.float().add_(step.float(), alpha=-0.3).bfloat16()
    assert torch.equal(weight.npu().add_(step.npu(), alpha=-0.3).cpu(), expected)


@pytest.mark.parametrize("backend", ["inductor", "npu"])
def test_compiled_code_is_widened_too(backend):
    def function(x, kernel, weight, bias):
        return torch.addmm(bias, F.conv2d(x, kernel).flatten(1), weight, beta=0.3)

    given = [
        each.npu() for each in inputs([(4, 6, 5, 5), (4, 6, 3, 3), (36, 9), (9,)], torch.bfloat16)
    ]
    assert torch.equal(torch.compile(function, backend=backend)(*given), function(*given))


def test_the_cpus_bits_stay_with_limits_off_and_for_an_allowed_op(limits):
    function, shapes = WIDENED["addbmm"]
    given = inputs(shapes, torch.bfloat16)

    def has_the_cpus_bits():
        return torch.equal(function(*(each.npu() for each in given)).cpu(), function(*given))

    assert not has_the_cpus_bits()
    with foothill.allow(op="addbmm"):
        assert has_the_cpus_bits()
    limits("off")
    assert has_the_cpus_bits()


@pytest.mark.parametrize("shapes", [[(2, 3), (4, 5)], [(2,), (2, 2)]], ids=str)
def test_a_bad_product_is_refused_in_the_cpus_words(shapes):
    given = inputs(shapes, torch.bfloat16)
    with pytest.raises(RuntimeError) as on_cpu:
        torch.mm(*given)
    with pytest.raises(RuntimeError) as on_card:
        torch.mm(*(each.npu() for each in given))
    assert str(on_card.value) == str(on_cpu.value)


def test_the_statistics_of_layer_norm_are_float32():
    x = torch.randn(3, 8).half()
    _, mean, rstd = torch.native_layer_norm(x.npu(), [8], None, None, 1e-5)
    assert mean.dtype == rstd.dtype == torch.float32
    torch.testing.assert_close(mean.cpu(), x.float().mean(1, keepdim=True))


# A function of a matrix and of indices, which the CPU takes only as int64.
INT32_INDICES = {
    "cross_entropy": F.cross_entropy,
    "index_fill": lambda x, index: x.index_fill(1, index, 5),
    "index_copy": lambda x, index: x.index_copy(0, index, x * 2),
    "take": torch.take,
    "put": lambda x, index: x.put(index, x[0]),
}


@pytest.mark.parametrize("name", INT32_INDICES)
def test_int32_indices(name):
    x, index = torch.randn(3, 3, requires_grad=True), torch.tensor([2, 0, 1])
    expected = INT32_INDICES[name](x, index)
    assert torch.equal(INT32_INDICES[name](x.npu(), index.int().npu()).cpu(), expected)


def test_other_dtypes_that_only_the_card_takes():
    numbers = torch.tensor([[1, 2], [4, -7]], dtype=torch.int32).npu()
    assert (numbers.mean(1).dtype, numbers.mean(1).tolist()) == (torch.int32, [1, -1])
    assert numbers.mean(1, dtype=torch.float32).tolist() == [1.5, -1.5]
    assert F.hardsigmoid(numbers).tolist() == [[0, 0], [1, 0]]
    assert (numbers > 1).abs().tolist() == [[False, True], [True, False]]
    assert numbers.masked_select((numbers > 1).byte()).tolist() == [2, 4]


def test_float16_goes_with_float32_in_a_product_but_bfloat16_does_not():
    x = torch.randn(4, 4).half()
    wide = torch.randn(4, 4)
    assert torch.equal((x.npu() @ wide.npu()).cpu(), (x.float() @ wide).half())
    assert torch.equal((wide.npu() @ x.npu()).cpu(), wide @ x.float())
    with pytest.raises(RuntimeError, match="same dtype"):
        x.bfloat16().npu() @ wide.npu()


def test_the_report_says_what_is_not_portable(python, tmp_path):
    source = """
        import torch
        x = torch.ones(2, 2, device="npu")
        x.half() @ x.half()
        x.half() @ x
        x.take(torch.zeros(1, dtype=torch.int32, device="npu"))
    """
    python(source, ["--report", tmp_path / "out.json"])
    found = json.loads((tmp_path / "out.json").read_text())["differences"]
    assert sorted((each["line"], each["detail"].split(",")[0]) for each in found) == [
        (5, "The card takes float16 together with float32"),
        (6, "The card takes int32 for index"),
    ]
