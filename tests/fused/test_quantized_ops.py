"""Quantization and quantized products, beyond what each op's row shows."""

import inference_formulas as formulas
import pytest
import torch
import torch.nn.functional as F
import torch_npu
from fused_cases import assert_near
from fused_rows import int8, scales
from quantization_cases import int4, packed_scale_formula

import foothill


def npu(*tensors):
    return [each.npu() for each in tensors]


def test_the_vendors_dtypes_are_plain_integers_that_ops_take():
    assert (torch_npu.hifloat8, torch_npu.float8_e8m0fnu, torch_npu.float4_e2m1fn_x2) == (
        290,
        293,
        296,
    )
    assert "bool" not in torch_npu.__all__
    x = torch.randn(2, 8).half().npu()
    assert torch_npu.npu_dynamic_quant(x, dst_type=torch_npu.int8)[0].dtype == torch.int8
    for dtype in (torch_npu.hifloat8, torch.float8_e4m3fn):
        with pytest.raises(foothill.LimitError, match="only the Ascend 950"):
            torch_npu.npu_dynamic_quant(x, dst_type=dtype)


@pytest.mark.parametrize(
    ("dtype", "div_mode", "expected"),
    [
        (torch.qint8, True, [0, 2, 2, -2, 127, -128, 7, 8]),
        (torch.qint8, False, [0, 2, 2, -2, 127, -128, 7, 8]),
        (torch.quint8, True, [0, 2, 2, 0, 255, 0, 7, 8]),
        (torch.qint32, True, [0, 2, 2, -2, 2**31 - 1, -300, 7, 8]),
        (torch.quint4x2, False, [0x7787E220]),
    ],
)
def test_quantizing_rounds_half_to_even_and_saturates(dtype, div_mode, expected):
    x, one = npu(torch.tensor([[0.5, 1.5, 2.5, -2.5, 1e10, -300, 7, 8]]), torch.ones(1))
    assert torch_npu.npu_quantize(x, one, None, dtype, -1, div_mode).tolist() == [expected]


def test_dynamic_int4_and_a_row_of_zeros():
    x = torch.tensor([[14.0, -14, 6, 0, 2, -2, 4, 8], [0] * 8]).half()
    packed, scale = torch_npu.npu_dynamic_quant(x.npu(), dst_type=torch.quint4x2)
    assert torch.equal(formulas.unpack_int4(packed.cpu()), (x / 2).long())
    assert scale.tolist() == [2, 0]


def test_a_result_that_is_masked_out_has_no_dimensions():
    x, gamma = npu(torch.randn(3, 8).half(), torch.ones(8).half())
    results = torch_npu.npu_add_rms_norm_dynamic_quant(x, x, gamma, output_mask=[True, False])
    assert [each.shape for each in results] == [(3, 8), (), (3, 8), (3,), ()]


def test_a_long_int8_product_is_exact():
    x, weight = torch.full((1, 2501), 127, dtype=torch.int8), int8(2501, 2)
    weight[:, 0] = 127  # The sum is odd, and beyond 2**24.
    result = torch_npu.npu_quant_matmul(*npu(x, weight, torch.ones(1)), output_dtype=torch.int32)
    assert torch.equal(result.cpu().long(), x.long() @ weight.long())


def test_an_int8_result_takes_its_scale_plain_or_packed():
    x, weight, scale, offset = (
        int8(2, 3, 8),
        int8(8, 5),
        torch.full([5], 2.0**-8),
        torch.arange(5.0) - 2,
    )
    expected = formulas.to_int8(x.double() @ weight.double() * scale + offset)
    assert_near(torch_npu.npu_quant_matmul(*npu(x, weight, scale), offset=offset.npu()), expected)
    assert_near(
        torch_npu.npu_quant_matmul(*npu(x, weight, packed_scale_formula(scale, offset))), expected
    )


def test_a_packed_scale_is_cut_or_rounded_to_19_bits():
    scale = torch.tensor([1 + 2**-10 + 2**-11, 1 + 2**-11]).npu()
    kept = [
        torch_npu.npu_trans_quant_param(scale, round_mode=mode)
        .cpu()
        .int()
        .view(torch.float32)
        .tolist()
        for mode in (0, 1)
    ]
    assert kept == [[1 + 2**-10, 1], [1 + 2**-9, 1]]


def packed_weight(weight, transposed):
    return (
        formulas.pack_int4(weight.mT).npu().mT if transposed else formulas.pack_int4(weight).npu()
    )


@pytest.mark.parametrize("transposed", [False, True])
def test_int4_times_int4(transposed):
    x, weight, scale, tokens = int4(3, 16), int4(16, 8), scales(8), scales(3)
    result = torch_npu.npu_quant_matmul(
        formulas.pack_int4(x).npu(), packed_weight(weight, transposed), scale.npu(),
        pertoken_scale=tokens.npu(), output_dtype=torch.float16,
    )  # fmt: skip
    assert_near(result, (x @ weight) * scale * tokens[:, None], torch.half)


@pytest.mark.parametrize("transposed", [False, True])
def test_an_int4_weight_in_groups_of_which_the_last_is_short(transposed):
    x, weight, scale, bias = (
        torch.randn(3, 40).half(),
        int4(40, 8),
        scales(2, 8).half(),
        torch.randn(8).half(),
    )
    result = torch_npu.npu_weight_quant_batchmatmul(
        x.npu(),
        packed_weight(weight, transposed),
        scale.npu(),
        bias=bias.npu(),
        antiquant_group_size=32,
    )
    real = weight * scale.double()[torch.arange(40) // 32]
    assert_near(result, x.double() @ real + bias, torch.half)


@pytest.mark.parametrize(
    ("scale", "options", "message"),
    [
        (
            torch.float16,
            {"output_dtype": torch.float16},
            "Tensor scale not implemented for DT_FLOAT16",
        ),
        (torch.bfloat16, {"output_dtype": torch.float16}, "When scale dtype is BFLOAT16"),
        (torch.int64, {"output_dtype": torch.bfloat16}, "scale dtype should be FLOAT or BFLOAT16"),
        (torch.float32, {"output_dtype": torch.float32}, "output_dtype should be int8"),
    ],
)
def test_dtypes_that_a_card_refuses_in_a_quantized_product(scale, options, message):
    with pytest.raises(foothill.LimitError, match=message):
        torch_npu.npu_quant_matmul(
            *npu(int8(4, 4), int8(4, 4), torch.ones(4, dtype=scale)), **options
        )


EXPERT_OF_ROW = torch.tensor([0, 0, 2, 2, 2])
GROUP_LISTS = {0: [2, 2, 5], 1: [2, 0, 3], 2: [[0, 2], [2, 3], [1, 0]]}


def grouped(x, weight, list_type=0, **options):
    lists = {name: [v.npu()] if torch.is_tensor(v) else v for name, v in options.items()}
    return torch_npu.npu_grouped_matmul(
        [x.npu()], [weight.npu()], split_item=2, group_type=0, group_list_type=list_type,
        group_list=torch.tensor(GROUP_LISTS[list_type]).npu(), **lists,
    )[0]  # fmt: skip


def by_expert(x, weight):
    return torch.einsum("mk,mkn->mn", x.double(), weight.double()[EXPERT_OF_ROW])


@pytest.mark.parametrize(
    ("list_type", "act_type", "activation"),
    [
        (0, 0, lambda x: x),
        (1, 1, F.relu),
        (2, 2, lambda x: F.gelu(x, approximate="tanh")),
        (0, 4, lambda x: x * (1.702 * x).sigmoid()),
        (0, 5, F.silu),
    ],
)
def test_experts_in_w8a8(list_type, act_type, activation):
    x, weight, scale, tokens, bias = (
        int8(5, 8),
        int8(3, 8, 4),
        scales(3, 4) / 8,
        scales(5),
        int4(3, 4) * 999,
    )
    result = grouped(
        x, weight, list_type, scale=scale, per_token_scale=tokens, bias=bias, act_type=act_type,
        output_dtype=torch.float16,
    )  # fmt: skip
    product = (by_expert(x, weight) + bias[EXPERT_OF_ROW]) * scale[EXPERT_OF_ROW] * tokens[:, None]
    assert_near(result, activation(product), torch.half)
    assert_near(grouped(x, weight, list_type, output_dtype=torch.int32), by_expert(x, weight).int())


def test_experts_with_only_their_weights_in_int4():
    x, weight = torch.randn(5, 16).half(), int4(3, 16, 8)
    scale, offset = scales(3, 2, 8).half(), torch.randn(3, 2, 8).half()
    result = grouped(x, formulas.pack_int4(weight), antiquant_scale=scale, antiquant_offset=offset)
    real = (weight + offset.double().repeat_interleave(8, 1)) * scale.repeat_interleave(8, 1)
    assert_near(result, by_expert(x, real), torch.half)


def test_experts_in_w4a8_take_a_bias_of_eight_times_the_weight():
    x, weight, scale, tokens = (
        int8(5, 16),
        int4(3, 16, 8),
        scales(3, 2, 8).half().float(),
        scales(5),
    )
    real = weight * scale.repeat_interleave(8, 1)
    result = grouped(
        x, formulas.pack_int4(weight), scale=scale.view(torch.int32).long(), bias=8 * real.sum(1),
        per_token_scale=tokens, output_dtype=torch.float16,
    )  # fmt: skip
    assert_near(result, by_expert(x, real) * tokens[:, None], torch.half)


def test_int8_times_int4_takes_that_bias_as_its_offset():
    x, weight, scale, tokens = int8(3, 512), int4(512, 8), scales(2, 8).half().float(), scales(3, 1)
    real = weight * scale.repeat_interleave(256, 0)
    result = torch_npu.npu_quant_matmul(
        *npu(x, formulas.pack_int4(weight), scale.view(torch.int32).long()),
        offset=8 * real.sum(0).npu(), pertoken_scale=tokens.npu(), group_sizes=[0, 0, 256],
        output_dtype=torch.bfloat16,
    )  # fmt: skip
    assert_near(result, x.double() @ real.double() * tokens, torch.bfloat16)


def test_experts_in_int4_are_smoothed_after_swiglu():
    x, weight, scale, tokens, smooth = (
        int4(5, 8),
        int4(3, 8, 16),
        scales(3, 16),
        scales(5),
        scales(3, 8),
    )
    results = torch_npu.npu_grouped_matmul_swiglu_quant_v2(
        formulas.pack_int4(x).npu(), npu(formulas.pack_int4(weight)), npu(scale), tokens.npu(),
        torch.tensor(GROUP_LISTS[1]).npu(), group_list_type=1, smooth_scale=smooth.npu(),
    )  # fmt: skip
    gate, up = (by_expert(x, weight) * scale[EXPERT_OF_ROW] * tokens[:, None]).chunk(2, 1)
    assert_near(results, formulas.dynamic_quant(F.silu(gate) * up * smooth[EXPERT_OF_ROW]), slack=1)


def test_a_weight_in_nz_tiles_is_tiled_by_hand_or_by_a_cast(monkeypatch):
    x, weight = int8(5, 32), int8(3, 32, 64)
    others = npu(torch.tensor(GROUP_LISTS[0]), scales(3, 64), scales(5))
    by_hand = weight.view(3, 2, 16, 2, 32).permute(0, 3, 1, 2, 4).contiguous().npu()
    monkeypatch.setattr(torch.npu.config, "allow_internal_format", True)
    by_cast = torch_npu.npu_format_cast(weight.npu(), 29).view(by_hand.shape)
    plain, *tiled = (
        torch_npu.npu_grouped_matmul_swiglu_quant(x.npu(), each, *others)[0]
        for each in (torch_npu.npu_format_cast(weight.npu(), 29), by_hand, by_cast)
    )
    assert all(torch.equal(each, plain) for each in tiled)


@pytest.mark.parametrize("with_offset", [False, True])
def test_ifmr_finds_the_grid_that_the_data_lies_on(with_offset):
    levels = torch.arange(-55, 201) if with_offset else torch.arange(-127, 128)
    data = levels / 8
    cumulative = data.histc(256 if with_offset else 254).cumsum(0).int()
    tensors = (each.npu() for each in (data, data[:1], data[-1:], cumulative))
    scale, offset = torch_npu.npu_ifmr(*tensors, 1.0, 1.0, 0.7, 1.3, 0.001, with_offset)
    assert scale.item() == pytest.approx(1 / 8, rel=1e-3)
    assert offset.item() == (-73 if with_offset else 0)
