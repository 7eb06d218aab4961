"""The ops that only the Ascend 950 has, and its floats of 8 and 4 bits.

This process has a 910B, which computes them too once the limits are off. test_other_chips.py runs
some on a 950.
"""

import math

import pytest
import torch
import torch.nn.functional as F
import torch_npu as npu
from fused_cases import DEFINITIONS, assert_near, tensors_in

import foothill
from foothill import _C

E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2
E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
TO_E4M3 = {"dst_type": E4M3}
ENDS = torch.tensor([40, 70])


@pytest.fixture(autouse=True)
def no_limits(chip_limits):
    _C.set_limit_mode("off")


def mx(x, rounds_up=False):
    """e4m3 along the last axis, block by block."""
    x = x.half().float()
    values, scales = torch.zeros_like(x), x.new_zeros(len(x), -(-x.size(1) // 64) * 2)
    for row in range(len(x)):
        for index, block in enumerate(x[row].split(32)):
            size = math.log2(block.abs().max() / (448 if rounds_up else 256))
            power = math.ceil(size) if rounds_up else math.floor(size)
            values[row, 32 * index :][:32] = (block / 2**power).clamp(-448, 448)
            scales[row, index] = power + 127
    return values.to(E4M3), scales.byte().unflatten(1, (-1, 2))


def mx_down(x, rounds_up=False):
    values, scales = mx(x.T, rounds_up)
    return values.T, scales.transpose(0, 1)


def mx_down_groups(x, rounds_up=False):
    (first, early), (second, late) = (mx_down(part, rounds_up) for part in x.split([40, 30]))
    return torch.cat([first, second]), torch.cat([early, late, torch.zeros_like(late)])


def mx_squares(x):
    largest = F.max_pool2d(x.abs()[None], 32, ceil_mode=True)[0]
    powers = (largest / 256).log2().floor()
    down, across = powers.repeat_interleave(32, 0)[:70], powers.repeat_interleave(32, 1)
    values = (x / 2 ** down.repeat_interleave(32, 1)).clamp(-448, 448).to(E4M3)
    by_column = F.pad((across + 127).T, (0, 1)).unflatten(1, (2, 2)).transpose(0, 1)
    return values, (down + 127).byte().unflatten(1, (-1, 2)), by_column.byte()


def swiglu(x):
    return F.silu(x[:, :64]) * x[:, 64:]


def swiglu_gradient(x, gradient):
    return torch.func.vjp(swiglu, x)[1](gradient)[0]


def norm(x, gamma):
    return F.rms_norm(x, [128], gamma, 1e-6)


def gelu_by_row(x):
    scale = F.gelu(x).abs().amax(1) / 127
    return (F.gelu(x) / scale[:, None]).round().char(), scale


def before_layer(x, phi, alpha, bias):
    mix = F.linear(F.rms_norm(x.flatten(1), [32], eps=1e-6), phi)
    pre, post, res = (mix * alpha.repeat_interleave(torch.tensor([4, 4, 16])) + bias).split(
        [4, 4, 16], 1
    )
    mixed = torch.einsum("tn,tnd->td", pre.sigmoid() + 1e-6, x)
    return mixed, 2 * post.sigmoid(), res.view(-1, 4, 4)


def before_layer_backward(x, phi, alpha, bias, *gradients):
    _, post, _, *saved = npu.npu_mhc_pre(x, phi, alpha, bias, out_flag=1)
    return npu.npu_mhc_pre_backward(x, phi, alpha, *gradients, *saved, post)[:4]


def after_layer(x, res, out, post):
    return torch.einsum("tmn,tmd->tnd", res, x) + torch.einsum("tn,td->tnd", post, out)


def sinkhorn(x):
    y = x.exp()
    for _ in range(20):
        y = F.normalize(F.normalize(y, 1, -1), 1, -2)
    return y


MATRIX, NORMED = [(70, 128)], [(70, 128), (128,)]
BEFORE, AFTER = [(5, 4, 8), (24, 32), (3,), (24,)], [(5, 4, 8), (5, 4, 4), (5, 8), (5, 4)]
NO_RSTD = torch.empty(0)
# For each op: the shapes of its tensors, its options or a function that calls it, and a formula.
CALLS = {
    "npu_dynamic_mx_quant": ([(3, 80)], TO_E4M3, mx),
    "npu_dynamic_mx_quant_with_dual_axis": (MATRIX, TO_E4M3, lambda x: (mx(x), mx_down(x))),
    "npu_dynamic_block_mx_quant": (MATRIX, TO_E4M3, mx_squares),
    "npu_grouped_dynamic_mx_quant": (
        MATRIX,
        lambda x: npu.npu_grouped_dynamic_mx_quant(x, ENDS.to(x.device), **TO_E4M3),
        mx_down_groups,
    ),
    "npu_anti_mx_quant": (
        [(3, 64)],
        lambda x: npu.npu_anti_mx_quant(
            x.to(E4M3), x.new_full((3, 1, 2), 129, dtype=torch.uint8), dst_type=torch.float32
        ),
        lambda x: x.to(E4M3).float() * 4,
    ),
    "npu_rms_norm_dynamic_mx_quant": (NORMED, TO_E4M3, lambda *t: (mx(norm(*t)), NO_RSTD)),
    "npu_add_rms_norm_dynamic_mx_quant": (
        MATRIX + NORMED,
        TO_E4M3,
        lambda a, b, g: (mx(norm(a + b, g))[0], a + b, mx(norm(a + b, g))[1], NO_RSTD),
    ),
    "npu_rms_norm_quant_v2": (
        [(70, 128), (1, 128), (1,)],
        {"div_mode": False, "dst_dtype": E5M2},
        lambda x, gamma, scale: ((norm(x, gamma[0]) * scale).to(E5M2), NO_RSTD),
    ),
    "npu_swiglu_mx_quant": (MATRIX, TO_E4M3 | {"activate_left": True}, lambda x: mx(swiglu(x))),
    "npu_swiglu_mx_quant_with_dual_axis": (
        MATRIX,
        lambda x: npu.npu_swiglu_mx_quant_with_dual_axis(x, group_index=ENDS.to(x.device)),
        lambda x: (mx(swiglu(x), True), mx_down_groups(swiglu(x), True)),
    ),
    "_npu_swiglu_backward_mx_quant_with_dual_axis": (
        [(70, 128), (70, 64)],
        {},
        lambda *t: (mx(swiglu_gradient(*t), True), mx_down(swiglu_gradient(*t), True)),
    ),
    "npu_gelu_quant": (MATRIX, {}, gelu_by_row),
    "npu_quant_max": (
        [(70, 8), (2,)],
        lambda x, scale: npu.npu_quant_max(x, scale, group_list=ENDS.to(x.device)),
        lambda x, scale: (
            torch.cat([x[:40] * scale[0], x[40:] * scale[1]]).to(E5M2),
            torch.stack([x[:40].abs().max(), x[40:].abs().max()]),
        ),
    ),
    "npu_fused_matmul": ([(3, 8), (8, 4)], {"fused_op_type": "relu"}, lambda a, b: (a @ b).relu()),
    "npu_mhc_pre": (BEFORE, {}, before_layer),
    "npu_mhc_pre_backward": (
        [*BEFORE, (5, 8), (5, 4), (5, 4, 4)],
        before_layer_backward,
        lambda *t: torch.func.vjp(before_layer, *t[:4])[1](t[4:]),
    ),
    "npu_mhc_post": (AFTER, {}, after_layer),
    "npu_mhc_post_backward": (
        [(5, 4, 8), *AFTER],
        {},
        lambda gradient, *t: torch.func.vjp(after_layer, *t)[1](gradient),
    ),
    "npu_mhc_sinkhorn": ([(5, 4, 4)], {}, sinkhorn),
}


def call(name, tensors):
    how = CALLS[name][1]
    return tensors_in(how(*tensors) if callable(how) else getattr(npu, name)(*tensors, **how))


def inputs(name, device):
    """Values that float16 holds. The ops that quantize get them in that."""
    dtype = torch.float32 if "mhc" in name or "matmul" in name else torch.float16
    return [torch.randn(shape).half().to(device, dtype) for shape in CALLS[name][0]]


def test_every_such_op_has_a_call():
    only_here = {name for name, each in DEFINITIONS.items() if each[0].chips == ["Ascend950"]}
    assert only_here - CALLS.keys() == {"npu_transpose_quant_batchmatmul"}


@pytest.mark.parametrize("name", CALLS)
def test_an_op_follows_its_formula_and_its_meta_kernel(name):
    tensors = inputs(name, "npu")
    results = call(name, tensors)
    expected = tensors_in(CALLS[name][2](*(each.cpu().float() for each in tensors)))
    for ours, theirs in zip(results, expected, strict=True):
        if theirs.element_size() == 1:  # A few values lie next to a tie.
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
            assert (ours.cpu().float() != theirs.float()).float().mean() < 0.002
        else:
            assert_near(ours, theirs, torch.float16)
    promised = call(name, inputs(name, "meta"))
    assert [(x.shape, x.dtype) for x in promised] == [(x.shape, x.dtype) for x in results]


@pytest.mark.parametrize("name", sorted(CALLS.keys() - {"npu_anti_mx_quant"}))
def test_another_chip_refuses_an_op(name):
    _C.set_limit_mode("error")
    with pytest.raises(foothill.LimitError, match="this op is not supported on Ascend910B"):
        call(name, inputs(name, "npu"))


def test_the_transposed_product_has_shapes_and_no_values():
    def product(device):
        x1, x2 = (torch.ones(shape, device=device) for shape in [(5, 2, 8), (2, 8, 4)])
        return npu.npu_transpose_quant_batchmatmul(x1, x2, torch.half)

    assert product("meta").shape == (5, 2, 4)
    with pytest.raises(NotImplementedError, match="the Ascend 950's kernel"):
        product("npu")


def decoded(codes, dtype):
    return npu.npu_dtype_cast(codes.npu(), torch.float32, dtype).cpu()


def through(values, dtype):
    return decoded(npu.npu_dtype_cast(torch.tensor(values).npu(), dtype), dtype).tolist()


def test_hifloat8_has_the_values_of_its_paper():
    codes = torch.arange(256).byte()
    values = decoded(codes, npu.hifloat8)
    mantissa_bits = [0] * 7 + [1] * 8 + [2] * 4 + [3] * 7 + [2] * 4 + [1] * 8
    expected = [
        2.0**exponent * (1 + step / 2**bits)
        for exponent, bits in enumerate(mantissa_bits, -22)
        for step in range(2**bits)
    ]
    assert values[:128].sort().values.tolist() == [0, *expected[:-1], math.inf]
    assert values[[8, 16, 24, 64, 110]].tolist() == [1, 2, 0.5, 16, 32768]
    assert values[128].isnan() and values[129:].equal(-values[1:128])
    assert npu.npu_dtype_cast(values.npu(), npu.hifloat8).cpu().equal(codes)
    assert through([1.0625, -1.0624, 2**-23, 40000, 41000], npu.hifloat8) == [
        *(1.125, -1, 2**-22, 32768, math.inf)
    ]


def test_floats_of_4_bits_round_to_even_and_saturate():
    pairs = torch.tensor([0x10, 0x32, 0x54, 0x76, 0xF9], dtype=torch.uint8)
    assert decoded(pairs, npu.float4_e2m1fn_x2).tolist() == [*E2M1.tolist(), -0.5, -6]
    assert decoded(pairs, npu.float4_e1m2fn_x2)[:8].equal(torch.arange(8) / 4)
    assert through([0.25, 0.75, 2.5, -3.5, 5, 99], npu.float4_e2m1fn_x2) == [0, 1, 2, -4, 4, 6]


@pytest.mark.parametrize(
    ("mode", "expected"),
    [("rint", [2, -2, 2]), ("round", [3, -3, 2]), ("floor", [2, -3, 1.5])],
)
def test_each_mode_rounds_its_own_way(mode, expected):
    x = torch.tensor([2.5, -2.5, 1.9, 6]).half().npu()
    values, scales = npu.npu_dynamic_mx_quant(x, round_mode=mode)
    assert decoded(values, npu.float4_e2m1fn_x2).tolist() == [*expected, 6]
    assert scales.tolist() == [[127, 0]]


def test_a_block_with_inf_gets_a_scale_that_is_nan():
    x = torch.cat([torch.zeros(32), torch.full((32,), torch.inf)]).half().npu()
    assert npu.npu_dynamic_mx_quant(x, **TO_E4M3)[1].tolist() == [[0, 255]]


def quantized(x, dtype):
    """Whole numbers that each format holds, times a power of two for each block of 32."""
    powers = 2.0 ** torch.randint(-2, 3, (*x[:-1], x[-1] // 32)).repeat_interleave(32, -1)
    exact = torch.randint(-4, 5, x) * powers
    return exact, *npu.npu_dynamic_mx_quant(exact.half().npu(), dst_type=dtype)


@pytest.mark.parametrize("dtype", [E4M3, npu.float4_e2m1fn_x2], ids=str)
def test_products_of_mx_operands_are_exact(dtype):
    x, left, of_left = quantized((6, 128), dtype)
    weights, right, of_right = quantized((2, 64, 128), dtype)
    right, of_right = right.mT, of_right.transpose(1, 2)
    named, wide = None if dtype == E4M3 else dtype, {"output_dtype": torch.float32}
    one = npu.npu_quant_matmul(
        left, right[0], of_right[0], pertoken_scale=of_left, x1_dtype=named, x2_dtype=named, **wide
    )
    assert one.cpu().equal(x @ weights[0].T)

    expected = torch.cat([x[:2] @ weights[0].T, x[2:] @ weights[1].T])
    ends, dtypes = torch.tensor([2, 6]).npu(), {"x_dtype": named, "weight_dtype": named}
    options = {"group_list": ends, "split_item": 2, "group_type": 0} | dtypes | wide
    (grouped,) = npu.npu_grouped_matmul(
        [left], [right], scale=[of_right], per_token_scale=[of_left], **options
    )
    assert grouped.cpu().equal(expected)

    modes = {"dequant_mode": 2, "quant_mode": 2, "quant_dtype": E4M3} | dtypes
    gated = npu.npu_grouped_matmul_swiglu_quant_v2(
        left, [right], [of_right], of_left, ends, **modes
    )
    restored = npu.npu_anti_mx_quant(*gated, dst_type=torch.float32).cpu()
    exact = F.silu(expected[:, :32]) * expected[:, 32:]
    torch.testing.assert_close(restored, exact, rtol=0.15, atol=exact.abs().max().item() / 2**16)


@pytest.mark.parametrize(("mode", "axes"), [("perchannel", [1]), ("pertensor", [0, 1, 2])])
def test_dynamic_quantization_by_column_and_as_a_whole(mode, axes):
    x = torch.randn(2, 5, 8).half()
    values, scales = npu.npu_dynamic_quant(x.npu(), quant_mode=mode)
    expected = x.float().abs().amax(axes, keepdim=True) / 127
    assert_near((values, scales.flatten()), ((x / expected).round().char(), expected.flatten()))
