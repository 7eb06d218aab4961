"""Kernels give what PyTorch's formulas give on the CPU."""

import itertools
import math
from typing import NamedTuple

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
import triton.language.extra.libdevice as generic_libdevice
from triton.language.extra.cann import libdevice

FLOATS = [torch.float32, torch.float16, torch.bfloat16]
TWO = tl.constexpr(2)


@triton.jit
def _apply(out, x, y, function: tl.constexpr, n: tl.constexpr):
    at = tl.arange(0, n)
    tl.store(out + at, function(tl.load(x + at), tl.load(y + at)))


def apply(function, x, y=None, dtype=None):
    """What `function` makes of two vectors."""
    out = torch.empty(x.shape, dtype=dtype or x.dtype, device="npu")
    _apply[(1,)](out, x.npu(), (x if y is None else y).npu(), function, len(x))
    return out.cpu()


def same(actual, expected):
    torch.testing.assert_close(actual.cpu(), expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("dtype", FLOATS)
def test_each_operation_rounds_once(dtype):
    @triton.jit
    def formula(x, y):
        return tl.where(x < y, -x * y + 0.5, tl.abs(x - y))

    x, y = torch.randn(2, 300).to(dtype)
    same(apply(formula, x, y), torch.where(x < y, -x * y + 0.5, (x - y).abs()))


@pytest.mark.parametrize(
    "dtype", [torch.bfloat16, torch.float16, torch.float8_e4m3fn, torch.float8_e5m2]
)
def test_a_cast_rounds_to_nearest_even(dtype):
    @triton.jit
    def first(x, y):
        return x

    ties = torch.arange(2**15, 2**15 + 2**17, 2**7).float() / 2**14
    x = torch.cat([ties, -ties, torch.randn(500), torch.tensor([0, 1e-40, math.nan])])
    same(apply(first, x, dtype=dtype).float(), x.to(dtype).float())


def test_casts_on_request():
    @triton.jit
    def toward_zero(x, y):
        return x.to(tl.bfloat16, fp_downcast_rounding="rtz")

    @triton.jit
    def saturating(x, y):
        return x.cast(tl.int8, overflow_mode="saturate")

    @triton.jit
    def upper_bits(x, y):
        return x.to(tl.uint32, bitcast=True) >> 16

    x = torch.randn(100) * 200
    bits = x.view(torch.int32)
    same(apply(toward_zero, x), (bits & -(2**16)).view(torch.float32))
    same(apply(saturating, x), x.clamp(-128, 127).trunc())
    same(apply(saturating, x.int()), x.int().clamp(-128, 127))
    same(apply(upper_bits, x, dtype=torch.int32), (bits >> 16) & 0xFFFF)


def test_integers_divide_toward_zero_and_wrap():
    @triton.jit
    def formula(x, y):
        return x // y * 1000 + x % y + x * 2**30

    x, y = torch.arange(-20, 20).int(), torch.tensor([3, -3]).repeat(20).int()
    same(apply(formula, x, y), x.div(y, rounding_mode="trunc") * 1000 + x.fmod(y) + x * 2**30)


def test_maximum_passes_over_nan_unless_asked():
    @triton.jit
    def quiet(x, y):
        return tl.maximum(x, y) + tl.max(x)

    @triton.jit
    def loud(x, y):
        return tl.maximum(x, y, propagate_nan=tl.PropagateNan.ALL)

    @triton.jit
    def loud_reduction(x, y):
        return y + tl.max(x, axis=0, propagate_nan=True)

    x, y = torch.tensor([[math.nan, 1, 5], [2, 3, 4]])
    same(apply(quiet, x, y), torch.fmax(x, y) + 5)
    same(apply(loud, x, y), torch.maximum(x, y))
    same(apply(loud_reduction, x, y), y + x.max())


def test_the_shortcuts_agree_with_tritons_own_rules():
    from foothill.triton import language, operators, values, versions
    from foothill.triton.semantic import semantic

    versions.launcher()
    names = "int1 int8 uint8 int32 uint32 int64 float16 bfloat16 float32"
    blocks = [
        values.make(np.array([1, 2, 7, -3]).astype(values.numpy_dtype(dtype)), dtype, True)
        for dtype in (getattr(tl, name) for name in names.split())
    ]
    operands = [*blocks, values.scalar(3, tl.int32), True, 3, -3, 300, 2**33, 0.1]
    pythons = "add sub mul truediv floordiv mod and or xor lshift rshift lt le gt ge eq ne"
    pairs = list(
        zip(operators.BINARY.values(), map(operators.by_triton, pythons.split()), strict=True)
    )
    test = blocks[0]
    pairs += [
        (language.maximum, lambda x, y: tl.maximum(x, y, _semantic=semantic)),
        (lambda x, y: language.where(test, x, y), lambda x, y: semantic.where(test, x, y)),
    ]

    def outcome(function, x, y):
        try:
            with np.errstate(all="ignore"):
                result = function(x, y)
        except Exception as error:
            return type(error)
        return result.type.name, result.data.dtype, result.data.tobytes()

    for (place, (ours, theirs)), x, y in itertools.product(enumerate(pairs), operands, operands):
        if values.Value in (type(x), type(y)):
            kinds = [getattr(each, "dtype", each) for each in (x, y)]
            assert outcome(ours, x, y) == outcome(theirs, x, y), (place, kinds)


def test_tanh_is_in_the_math_module():
    from triton.language.math import tanh

    @triton.jit
    def formula(x, y):
        return tanh(x) + tl.math.tanh(x)

    x = torch.randn(50)
    torch.testing.assert_close(apply(formula, x), 2 * x.tanh())


@pytest.mark.parametrize("dtype", FLOATS)
def test_mathematics(dtype):
    @triton.jit
    def formula(x, y):
        return tl.exp(x)

    @triton.jit
    def others(x, y):
        x, y = x.to(tl.float32), y.to(tl.float32)
        sums = tl.sigmoid(x) + tl.erf(x) + tl.rsqrt(y * y) + libdevice.tanh(x) + tl.fma(x, y, 2.0)
        return sums + generic_libdevice.log1p(tl.abs(y)) + tl.extra.cann.libdevice.nearbyint(x)

    x, y = torch.randn(2, 50).to(dtype)
    torch.testing.assert_close(apply(formula, x), x.exp())
    a, b = x.float(), y.float()
    sums = a.sigmoid() + a.erf() + (b * b).rsqrt() + a.tanh() + a * b + 2
    result = apply(others, x, y, torch.float32)
    torch.testing.assert_close(result, sums + b.abs().log1p() + a.round())


@pytest.mark.parametrize("dtype", FLOATS)
def test_softmax_with_a_block_that_is_no_power_of_two(dtype):
    @triton.jit
    def softmax(out, x, stride, n, block: tl.constexpr):
        at = tl.program_id(0) * stride + tl.arange(0, block)
        inside = tl.arange(0, block) < n
        row = tl.load(x + at, mask=inside, other=-float("inf")).to(tl.float32)
        row = tl.exp(row - row.max(axis=0))
        tl.store(out + at, row / tl.sum(row), mask=inside)

    x = torch.randn(5, 37).to(dtype)
    out = torch.empty_like(x, device="npu")
    softmax[(5,)](out, x.npu(), 37, 37, block=48, num_warps=4, multibuffer=True)
    torch.testing.assert_close(out.cpu(), x.softmax(1))


@pytest.mark.parametrize("dtype", [*FLOATS, torch.int8])
def test_a_tiled_product_through_block_pointers(dtype):
    @triton.jit
    def matmul(c, a, b, m, n, k, tile: tl.constexpr):
        i, j = tl.program_id(0) * tile, tl.program_id(1) * tile
        left = tl.make_block_ptr(a, (m, k), (k, 1), (i, 0), (tile, tile), (1, 0))
        right = tl.make_block_ptr(b, (n, k), (k, 1), (j, 0), (tile, tile), (1, 0))
        total = tl.zeros([tile, tile], c.dtype.element_ty)
        for _ in range(0, k, tile):
            x = tl.load(left, boundary_check=(0, 1), padding_option="zero")
            total = tl.dot(x, tl.load(right, boundary_check=(0, 1)).T, total)
            left, right = tl.advance(left, (0, tile)), right.advance((0, tile))
        result = tl.make_block_ptr(c, (m, n), (n, 1), (i, j), (tile, tile), (1, 0))
        tl.store(result, total, boundary_check=(0, 1))

    a, b = (torch.randn(20, 40) * 9).to(dtype), (torch.randn(18, 40) * 9).to(dtype)
    c = torch.empty(20, 18, dtype=torch.int32 if dtype == torch.int8 else torch.float32).npu()
    matmul[lambda meta: (triton.cdiv(20, meta["tile"]), 2)](c, a.npu(), b.npu(), 20, 18, 40, 16)
    expected = (a.double() @ b.double().T).to(c.dtype)
    torch.testing.assert_close(c.cpu(), expected, rtol=1e-5, atol=1e-3)


def test_a_sum_of_half_precision_accumulates_in_float32():
    @triton.jit
    def total(x, y):
        return tl.sum(x, axis=0) + tl.zeros_like(y)

    same(apply(total, torch.ones(1024).bfloat16()), torch.full((1024,), 1024).bfloat16())


def test_reductions_and_scans():
    @triton.jit
    def recur(a1, b1, a2, b2):
        return a1 * a2, b1 * a2 + b2

    @triton.jit
    def kernel(out, x):
        at = tl.arange(0, 3)[:, None] * 7 + tl.arange(0, 7)[None, :]
        block = tl.load(x + at)
        tl.store(out + at, tl.associative_scan((block, block + 1), 1, recur)[1])
        tl.store(out + 21 + at, tl.reduce((block, block + 1), 1, recur, keep_dims=True)[1])
        tl.store(out + 42 + at, tl.cumsum(block, 0, reverse=True))
        tl.store(out + 63 + at, tl.argmax(block, 1)[:, None])
        tl.store(out + 84 + at, tl.min(block, 0, return_indices=True, keep_dims=True)[1])

    x = torch.randint(-2, 3, (3, 7)).float()
    out = torch.empty(5, 3, 7, device="npu")
    kernel[(1,)](out, x.npu())
    states = [x[:, 0] + 1]
    for column in x.T[1:]:
        states.append(states[-1] * column + column + 1)
    expected = [torch.stack(states, 1), states[-1][:, None], x.flip(0).cumsum(0).flip(0)]
    expected += [x.argmax(1)[:, None], x.argmin(0)]
    same(out, torch.stack([each.float().expand(3, 7) for each in expected]))


def test_functions_that_triton_writes_in_its_own_language():
    @triton.jit
    def ordered(x, y):
        return tl.flip(tl.sort(x), 0)

    @triton.jit
    def uniform(x, y):
        return tl.rand(7, x)

    @triton.jit
    def first_word(x, y):
        return tl.randint(0, x)

    x = torch.randn(16).bfloat16()
    same(apply(ordered, x), x.sort(descending=True).values)
    samples = apply(uniform, torch.arange(4096).int(), dtype=torch.float32)
    assert abs(samples.mean() - 0.5) < 0.02 and len(samples.unique()) > 4000
    # Random123's known answer for Philox4x32-10, with a key and a counter of zeros.
    assert apply(first_word, torch.zeros(1).int()).item() == 0x6627E8D5


def test_the_source_means_what_it_means_to_the_compiler():
    @triton.jit
    def formula(x, y):
        count = 0
        for i in range(3):
            count += i.to(tl.int32) * TWO
        for j in tl.static_range(1, 3):
            width: tl.constexpr = j * TWO.value
            count += tl.sum(tl.arange(0, width))
        while count > 10 and not count == 11:  # noqa: SIM201
            count -= 1
        minus_seven = -7
        return tl.where(x > 0 and y > 0 or x < -1, min(count, 99) + minus_seven // 2, 0)  # noqa: RUF021

    x, y = torch.randn(2, 40)
    same(apply(formula, x, y), torch.where((x > 0) & (y > 0) | (x < -1), 8.0, 0))


def test_kinds_of_argument():
    class Pair(NamedTuple):
        tensor: torch.Tensor
        number: int

    @triton.jit
    def kernel(out, pair, flags, absent, big, wide: tl.int64, flag, scale=0.5):
        if absent is None and flag:
            value = tl.load(pair.tensor) + pair.number + (big >> 32) + (wide << 32 >> 32)
            tl.store(out, tl.where(tl.load(flags + 1), value * scale.to(tl.float32), 0))

    out, flags = torch.zeros(1).npu(), torch.tensor([False, True]).npu()
    kernel[(1,)](out, Pair(torch.tensor([1]).npu(), 2), flags, None, 3 << 32, 4, True)
    assert out.item() == 5
    with pytest.raises(TypeError, match=r"kernel\(\): missing a required argument: 'pair'"):
        kernel[(1,)](out)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int8])
def test_atomics_on_repeated_addresses(dtype):
    @triton.jit
    def kernel(sums, maxima, index, x):
        at = tl.program_id(0) * 8 + tl.arange(0, 8)
        where, value = tl.load(index + at), tl.load(x + at)
        tl.atomic_add(sums + where, value, mask=where != 2)
        tl.atomic_max(maxima + where, value)

    index, x = torch.randint(0, 4, (24,)), torch.randint(-5, 6, (24,)).to(dtype)
    sums, maxima = torch.zeros(4, dtype=dtype), torch.full((4,), -9, dtype=dtype)
    results = sums.npu(), maxima.npu()
    kernel[(3,)](*results, index.npu(), x.npu())
    same(results[0], sums.index_add(0, index, x * (index != 2)))
    same(results[1], maxima.scatter_reduce(0, index, x, "amax"))


def test_atomics_return_what_was_there():
    @triton.jit
    def kernel(out, counter, lock):
        ticket = tl.atomic_add(counter, 1)
        tl.store(out + ticket, tl.atomic_cas(lock, 0, 7))

    out, counter, lock = (torch.zeros(n, dtype=torch.int32).npu() for n in (3, 1, 1))
    kernel[(3,)](out, counter, lock)
    assert (out.tolist(), counter.item(), lock.item()) == ([0, 7, 7], 3, 7)


def test_slices_of_a_block():
    extension = tl.extra.cann.extension

    @triton.jit
    def formula(x, y):
        with extension.scope(core_mode="vector"):
            square = x.reshape(3, 4)
            extension.compile_hint(square, "mayDiscretememaccess")
            for row in extension.parallel(0, 2, bind_sub_block=True):
                part = extension.extract_slice(square, (row + 1, 1), (1, 2), (1, 2))
                square = square.insert_slice(part, offsets=(row, 0), sizes=(1, 2), strides=(1, 1))
        ordered = extension.flip(extension.sort(y, descending=True))
        return square.reshape(12) + ordered + extension.get_element(square, (2, 3))

    x, y = torch.randn(2, 12).bfloat16()
    square = x.reshape(3, 4).clone()
    for row in range(2):
        square[row, :2] = square[row + 1, 1::2]
    same(apply(formula, x, y), square.flatten() + y.sort().values + square[2, 3])
