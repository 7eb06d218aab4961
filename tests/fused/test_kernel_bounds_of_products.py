"""The bounds in the host code of the matrix products and the quantizers, from both sides."""

import copy
import re

import pytest
import torch
import torch_npu as npu
from fused_cases import tensors_in
from torch import bfloat16, float16, float32, int8, int32, int64

import foothill
from foothill import _C


def ones(*shape, dtype=float16):
    return torch.ones(shape, dtype=dtype).npu()


def nz(tensor):
    return npu.npu_format_cast(tensor, 29)


def ends(*values):
    return torch.tensor(values).npu()


def columns_of(weight):
    return weight.size(-1) * (8 if weight.dtype == int32 and weight.is_contiguous() else 1)


def grouped(weight=None, x=float16, rows=4, **options):
    """`x` may be a dtype. Each tensor among the options is put in a list."""
    weight = ones(2, 16, 32) if weight is None else weight
    weights = weight if isinstance(weight, list) else [weight]
    groups = len(weight)
    if isinstance(x, torch.dtype):
        x = ones(rows, weights[0].size(-2) // (8 if x == int32 else 1), dtype=x)
    lists = {name: [each] if torch.is_tensor(each) else each for name, each in options.items()}
    defaults = {"group_list": ends(*[rows] * groups), "split_item": 2, "group_type": 0}
    return npu.npu_grouped_matmul([x], weights, **defaults | lists)


def grouped_by_list(weight, group_list):
    return npu.npu_grouped_matmul([ones(4, 8)], weight, group_list=group_list, split_item=2)


def separate(**options):
    return npu.npu_grouped_matmul([ones(4, 8)] * 2, [ones(8, 8)] * 2, **options)


def weight_gradient(grad):
    return npu.npu_grouped_matmul(
        [ones(4, 8).T], [grad], group_list=ends(2, 4), split_item=2, group_type=2
    )


def w8a8(dtype=float32, out=float16, weight=None, **options):
    weight = ones(2, 16, 32, dtype=int8) if weight is None else weight
    scale = ones(2, weight.size(-1), dtype=dtype)
    return grouped(weight, int8, **{"scale": scale, "output_dtype": out} | options)


def w4a4(dtype=int64, out=float16, weight=None):
    weight = ones(2, 16, 8, dtype=int32) if weight is None else weight
    return grouped(weight, int32, scale=ones(2, columns_of(weight), dtype=dtype), output_dtype=out)


def w8a16(x=float16, **options):
    defaults = dict.fromkeys(["antiquant_scale", "antiquant_offset"], ones(2, 32, dtype=x))
    return grouped(ones(2, 16, 32, dtype=int8), x, **defaults | options)


def swiglu(k=16, n=32, x=int8, weight=int8, scale=float32, cast=nz, groups=(), **options):
    return npu.npu_grouped_matmul_swiglu_quant_v2(
        ones(4, k // (8 if x == int32 else 1), dtype=x),
        [cast(ones(2, k, n // (8 if weight == int32 else 1), dtype=weight))],
        [ones(2, *groups, n, dtype=scale)],
        ones(4, dtype=float32),
        options.pop("group_list", ends(2, 4)),
        **options,
    )


def swiglu_w4a8(**options):
    assist = [ones(2, 64, dtype=float32)]
    defaults = {"n": 64, "weight": int32, "scale": int64, "weight_assist_matrix": assist}
    return swiglu(**defaults | options)


def quant(x=(4, 16), weight=None, scale=None, tokens=None, out=float16, **options):
    weight = ones(16, 8, dtype=int8) if weight is None else weight
    return npu.npu_quant_matmul(
        ones(*x, dtype=options.pop("dtype", int8)),
        weight,
        ones(columns_of(weight), dtype=float32) if scale is None else scale,
        pertoken_scale=tokens and ones(*tokens, dtype=float32),
        output_dtype=out,
        **options,
    )


def quant_w4a8(k=512, group=256, batch=(), scale=int64, **options):
    scale = ones(*([-(-k // group)] if group else []), 8, dtype=scale)
    defaults = {"tokens": (4, 1) if group else (4,), "offset": ones(8, dtype=float32)}
    weight = ones(k, 1, dtype=int32)
    return quant((*batch, 4, k), weight, scale, group_sizes=[0, 0, group], **defaults | options)


def weight_only(x=None, weight=None, scale=None, offset=None, group=0):
    weight = ones(16, 8, dtype=int8) if weight is None else weight
    x = ones(4, weight.size(0)) if x is None else x
    if scale is None:
        scale = ones(*([-(-x.size(-1) // group)] if group else []), columns_of(weight))
    return npu.npu_weight_quant_batchmatmul(x, weight, scale, offset, antiquant_group_size=group)


def transposed(batch=2, k=16, n=16, x1=(1, 0, 2), x2=(0, 1, 2), dtype=float16, cast=None, **more):
    def stored(sizes, order):
        return ones(*(sizes[order.index(axis)] for axis in range(3)), dtype=dtype)

    x, weight = stored((batch, 4, k), x1), stored((batch, k, n), x2)
    weight = cast(weight) if cast else weight
    return npu.npu_transpose_batchmatmul(x, weight, perm_x1=x1, perm_x2=x2, **more)


def quantize(x, scale, zero=None, div_mode=True, shapes=((8,), (8,))):
    zero = zero and ones(*shapes[1], dtype=zero)
    tensors = ones(2, 3, 8, dtype=x), ones(*shapes[0], dtype=scale), zero
    return npu.npu_quantize(*tensors, torch.qint8, -1, div_mode)


def norm_quant(size=32, zero=int32, **options):
    x, factors = ones(2, 32), (ones(size, dtype=float32), ones(size, dtype=zero))
    return npu.npu_add_rms_norm_quant(x, x, ones(32), *factors, **options)


def kronecker(m, n):
    return npu.npu_kronecker_quant(ones(1, m, n), ones(m, m), ones(n, n))


TILES = "should be divisible by the following shape"
PAIRS = "only supports scale data type bfloat16 with output data type bfloat16"
TOKENS = "x1Scale(pertokenScale) must be [4]"

# The card's words, a call of one value, the value that it refuses, and the nearest that it takes.
BOUNDS = [
    (TILES, lambda k: grouped(nz(ones(2, k, 32, dtype=bfloat16)), bfloat16), 360, 352),
    (TILES, lambda n: grouped(nz(ones(2, 16, n))), 24, 16),
    (TILES, lambda dtype: grouped(nz(ones(2, 16, 16, dtype=dtype)), dtype), float32, float16),
    (TILES, lambda rows: grouped(nz(ones(2, 24, 16)), rows=rows), 1, 0),
    (TILES, lambda n: w8a8(weight=nz(ones(2, 16, n, dtype=int8))), 48, 32),
    (TILES, lambda k: w8a8(weight=nz(ones(2, 16, k, dtype=int8)).mT), 48, 32),
    (TILES, lambda n: w4a4(weight=nz(ones(2, 16, n // 8, dtype=int32))), 32, 64),
    ("should not exceed 128", lambda count: grouped([ones(8, 8)] * count), 129, 128),
    ("less than or equal to 1024", lambda count: grouped(ones(count, 2, 2)), 1025, 1024),
    ("inner axis of x", lambda k: grouped(ones(2, k, 2)), 65536, 65535),
    ("inner axis of weight", lambda n: grouped(ones(2, 2, n)), 65536, 65535),
    (
        "inner axis of weight",
        lambda t: grouped(t()),
        lambda: ones(2, 2, 65536),
        lambda: ones(2, 65536, 2).mT,
    ),
    ("at the same time", lambda t: weight_gradient(t()), lambda: ones(8, 4).T, lambda: ones(4, 8)),
    ("groupType can not be -1", lambda split: separate(group_type=-1, split_item=split), 2, 1),
    ("splitItem should be 2/3", lambda split: separate(group_type=0, split_item=split), 1, 2),
    ("dim num should be 3", lambda shape: grouped([ones(*shape)]), (8, 8), (1, 8, 8)),
    ("Invalid tuningConfig", lambda rows: grouped(tuning_config=[rows]), 5, 4),
    (
        "Only accept separated weight",
        lambda f: grouped_by_list(f(ones(2, 8, 8)), [2, 4]),
        lambda w: [w],
        list,
    ),
    ("last value of group list(3)", lambda end: grouped_by_list([ones(8, 8)] * 2, [2, end]), 3, 4),
    (PAIRS, lambda scale: w8a8(scale, bfloat16), float32, bfloat16),
    (PAIRS, lambda scale: w8a8(scale, float16), bfloat16, float32),
    (PAIRS, lambda scale: w8a8(scale, int8), float32, int64),
    (PAIRS, lambda out: w8a8(float32, out), float32, int32),
    (
        PAIRS,
        lambda on: w8a8(int64, int8, per_token_scale=ones(4, dtype=float32) if on else None),
        True,
        False,
    ),
    ("int32 or bfloat16", lambda dtype: w8a8(bias=ones(2, 32, dtype=dtype)), float32, int32),
    (
        "scale Dim must be 2",
        lambda shape: w8a8(scale=ones(*shape, dtype=float32)),
        (2, 1, 32),
        (2, 32),
    ),
    (
        "dim num must be 1",
        lambda shape: w8a8(per_token_scale=ones(*shape, dtype=float32)),
        (4, 1),
        (4,),
    ),
    ("A4W4: scale dtype", w4a4, float32, int64),
    ("A4W4: output y dtype", lambda out: w4a4(out=out), float32, bfloat16),
    ("both be float16 or both bfloat16", w8a16, float32, bfloat16),
    (
        "antiquant_scale dtype",
        lambda dtype: w8a16(antiquant_scale=ones(2, 32, dtype=dtype)),
        float32,
        float16,
    ),
    (
        "antiquant_offset dtype",
        lambda dtype: w8a16(antiquant_offset=ones(2, 32, dtype=dtype)),
        float32,
        float16,
    ),
    ("bias dtype", lambda dtype: w8a16(bfloat16, bias=ones(2, 32, dtype=dtype)), bfloat16, float32),
    (
        "antiquantOffset must not",
        lambda on: w8a16(antiquant_offset=ones(2, 32) if on else None),
        False,
        True,
    ),
    (
        "antiquant_scale Dim must be 2",
        lambda shape: w8a16(antiquant_scale=ones(*shape)),
        (2, 2, 32),
        (2, 32),
    ),
    ("expect is FRACTAL_NZ", lambda cast: swiglu(cast=cast), torch.clone, nz),
    ("K should align to 16", swiglu, 24, 16),
    ("N should align to 32", lambda n: swiglu(n=n), 48, 64),
    ("greater than 10240", lambda n: swiglu(n=n), 10272, 10240),
    ("need lower than 65536", swiglu, 65536, 65520),
    ("need lower than 20000", lambda k: swiglu_w4a8(k=k), 20000, 19984),
    (
        "smoothScale must be nullptr",
        lambda x: swiglu(n=64, x=x, weight=x, smooth_scale=ones(2, dtype=float32)),
        int8,
        int32,
    ),
    ("[experts, columns] of floats", lambda scale: swiglu(scale=scale), int64, bfloat16),
    (
        "weight_assist_matrix cannot",
        lambda more: swiglu_w4a8(**more),
        {"weight_assist_matrix": None},
        {},
    ),
    ("[DT_UINT64,]", lambda scale: swiglu_w4a8(scale=scale), float32, int64),
    ("3 with dequant_mode=1", lambda mode: swiglu_w4a8(groups=(2,), dequant_mode=mode), 0, 1),
    (TOKENS, lambda tokens: quant((2, 4, 16), tokens=tokens), (2, 4), (4,)),
    (TOKENS, lambda tokens: quant((2, 4, 16), tokens=tokens), (8,), (4,)),
    (TOKENS, lambda tokens: quant(tokens=tokens), (4, 1), (4,)),
    (
        "x2Scale(scale) must be 1D",
        lambda shape: quant(scale=ones(*shape, dtype=float32)),
        (8, 1),
        (8,),
    ),
    (
        "not a packed one",
        lambda dtype: quant(scale=ones(8, dtype=dtype), tokens=(4,)),
        int64,
        float32,
    ),
    (
        "Offset only exists",
        lambda out: quant(out=out, offset=ones(8, dtype=float32)),
        float16,
        int8,
    ),
    ("can not be empty", lambda rows: quant((rows, 16)), 0, 1),
    ("larger than 65535", lambda n: quant(weight=ones(16, n, dtype=int8)), 65536, 65535),
    ("larger than 65535", lambda k: quant((4, k), ones(k, 8, dtype=int8), out=int32), 65536, 65535),
    (
        "larger than 65535",
        lambda tokens: quant(weight=ones(16, 65536, dtype=int8), tokens=tokens),
        None,
        (4,),
    ),
    (
        "x2 should be 2-d",
        lambda shape: quant((4, 2), ones(*shape, dtype=int32), dtype=int32),
        (1, 16, 1),
        (16, 1),
    ),
    (
        "for a weight in int4",
        lambda out: quant((4, 2), ones(16, 1, dtype=int32), dtype=int32, out=out),
        int8,
        float16,
    ),
    ("groupSize equal to 256", lambda group: quant_w4a8(group=group), 128, 256),
    ("must be align to 256", quant_w4a8, 384, 512),
    ("[1, 29576]", lambda k: quant_w4a8(k, 0), 29578, 29576),
    ("dimension of x1 should be 2", lambda batch: quant_w4a8(batch=batch), (1,), ()),
    ("Pass pertoken_scale and offset", lambda more: quant_w4a8(**more), {"offset": None}, {}),
    ("scale not implemented for DT_FLOAT", lambda scale: quant_w4a8(scale=scale), float32, int64),
    ("pertoken_scale is [m, 1]", lambda tokens: quant_w4a8(tokens=tokens), (4,), (4, 1)),
    (
        "x's dim should be in range [2, 2]",
        lambda shape: weight_only(ones(*shape)),
        (1, 4, 16),
        (4, 16),
    ),
    ("smaller than 1", lambda rows: weight_only(ones(rows, 16)), 0, 1),
    (
        "only support x tensor is contiguous",
        lambda t: weight_only(t()),
        lambda: ones(4, 32)[:, :16],
        lambda: ones(16, 4).T,
    ),
    ("larger than 65535", lambda n: weight_only(weight=ones(2, n, dtype=int8)), 65536, 65535),
    ("[1], [n] or [1, n]", lambda shape: weight_only(scale=ones(*shape)), (8, 1), (1, 8)),
    ("must same with scale", lambda shape: weight_only(offset=ones(*shape)), (1, 8), (8,)),
    (
        "unless the weight is transposed",
        lambda t: weight_only(weight=t(), scale=ones(8, 2).T, group=32),
        lambda: ones(64, 8, dtype=int8),
        lambda: ones(8, 64, dtype=int8).T,
    ),
    (
        "must be DT_FLOAT16",
        lambda x: weight_only(ones(4, 16, dtype=x), scale=ones(8, dtype=int64)),
        bfloat16,
        float16,
    ),
    (
        "should be 128 or 64",
        lambda group: weight_only(weight=nz(ones(256, 8, dtype=int32)), group=group),
        32,
        64,
    ),
    (
        "and n of 64",
        lambda n: weight_only(weight=nz(ones(256, n // 8, dtype=int32)), group=64),
        32,
        64,
    ),
    (
        "weight should be transposed",
        lambda group: weight_only(weight=nz(ones(256, 8, dtype=int32)), group=group),
        0,
        128,
    ),
    ("perm of x1", lambda x1: transposed(x1=x1), (0, 2, 1), (0, 1, 2)),
    ("perm of x2", lambda x2: transposed(x2=x2), (1, 0, 2), (0, 2, 1)),
    ("permX1 must be [1,0,2]", lambda x1: transposed(x1=x1, x2=(0, 2, 1)), (0, 1, 2), (1, 0, 2)),
    ("factor of batch[2]", lambda parts: transposed(batch_split_factor=parts), 4, 2),
    ("Batch * K > 65535", lambda batch: transposed(batch, 512, batch_split_factor=2), 128, 126),
    ("not support weightNZ", lambda x1: transposed(x1=x1, cast=nz), (0, 1, 2), (1, 0, 2)),
    (
        "input not implemented for DT_BFLOAT16",
        lambda x: transposed(dtype=x, scale=ones(32, dtype=int64)),
        bfloat16,
        float16,
    ),
    ("batch mul N", lambda n: transposed(n=n, scale=ones(2 * n, dtype=int64)), 32768, 32752),
    (
        "zero_points not implemented for DT_FLOAT",
        lambda zero: quantize(float32, float32, zero),
        float32,
        int32,
    ),
    (
        "zero_points not implemented for DT_INT32",
        lambda zero: quantize(bfloat16, bfloat16, zero),
        int32,
        bfloat16,
    ),
    ("self not implemented for DT_FLOAT16", lambda x: quantize(x, bfloat16), float16, bfloat16),
    (
        "zeroPoints shape",
        lambda shape: quantize(float32, float32, int32, True, ((8,), shape)),
        (1, 8),
        (8,),
    ),
    (
        "not compatible with scale",
        lambda x: quantize(x, float32, div_mode=False),
        bfloat16,
        float32,
    ),
    (
        "zero_points not implemented for DT_INT8",
        lambda zero: quantize(float16, float16, zero, False),
        int8,
        float16,
    ),
    (
        "scale dimNum",
        lambda shape: quantize(float16, float16, None, False, (shape,)),
        (1, 8),
        (1, 1, 8),
    ),
    (
        "the shape of scales",
        lambda shape: quantize(float16, float16, float16, False, ((8,), shape)),
        (1, 1, 8),
        (8,),
    ),
    (
        "group_index not implemented for DT_INT64",
        lambda dtype: npu.npu_dynamic_quant(
            ones(4, 8), smooth_scales=ones(2, 8), group_index=ends(2, 4).to(dtype)
        ),
        int64,
        int32,
    ),
    (
        "zero_points1 not implemented for DT_FLOAT16",
        lambda zero: norm_quant(zero=zero),
        float16,
        int8,
    ),
    (
        "scales2 not implemented for DT_FLOAT16",
        lambda dtype: norm_quant(scales2=ones(32, dtype=dtype)),
        float16,
        float32,
    ),
    ("the shape of gamma", norm_quant, 1, 32),
    ("the shape of gamma", lambda on: norm_quant(1, beta=ones(32) if on else None), False, True),
    (
        "only support (n, ) and (1, n)",
        lambda rows: npu.npu_trans_quant_param(ones(rows, 8, dtype=float32)),
        2,
        1,
    ),
    ("should not exceed 256", lambda m: kronecker(m, 8), 257, 256),
    ("should not exceed 256", lambda n: kronecker(2, n), 264, 256),
]


@pytest.mark.parametrize(
    ("message", "call", "refused", "accepted"), BOUNDS, ids=[row[0] for row in BOUNDS]
)
def test_a_bound_is_where_the_card_has_it(message, call, refused, accepted):
    call(accepted)
    with pytest.raises(foothill.LimitError, match=re.escape(message)):
        call(refused)
    _C.set_limit_mode("off")
    assert not tensors_in(call(refused))[0].cpu().isnan().any()


@pytest.mark.parametrize(
    "keep", [torch.clone, torch.detach, copy.deepcopy, lambda x: torch.nn.Parameter(x, False)]
)
def test_a_weight_is_still_in_nz_after_what_a_model_does_to_it(keep):
    swiglu(cast=lambda weight: keep(nz(weight)))


def test_the_last_experts_may_be_missing_from_the_list_of_a_fused_swiglu():
    torch.testing.assert_close(swiglu(group_list=ends(4)), swiglu(group_list=ends(4, 4)))


def test_only_the_manual_asks_for_a_scale_for_each_token_before_an_activation():
    with pytest.warns(foothill.LimitWarning, match="act_type needs a per_token_scale"):
        w8a8(act_type=1)
    with pytest.raises(foothill.LimitError, match="act_type needs quantization"):
        grouped(act_type=1)


def test_a_950_has_other_bounds(python):
    source = """
        import torch, torch_npu
        x, weight = torch.ones(4, 24).bfloat16().npu(), torch.ones(2, 24, 8).bfloat16().npu()
        groups = {"group_list": torch.tensor([2, 4]).npu(), "split_item": 2, "group_type": 0}
        torch_npu.npu_grouped_matmul([x], [weight], bias=[weight[:, 0]], **groups)
        torch_npu.npu_quant_matmul(x[:0].char(), weight[0].char(), torch.ones(8).npu())
        torch_npu.npu_trans_quant_param(torch.ones(2, 8).npu())
    """
    python(source, options=["--chip", "950"])
