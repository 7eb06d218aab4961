"""What makes no sense always raises. What only the card refuses follows `--limits`."""

import re

import fused_formulas as formulas
import pytest
import torch
import torch_npu as npu
from fused_cases import assert_near, on_cpu_in_float64, tensors_in

import foothill
from foothill import _C


def ones(*shape, dtype=torch.float32):
    return torch.ones(shape, dtype=dtype).npu()


def mask(*shape):
    return torch.zeros(shape, dtype=torch.bool).npu()


def ints(*values, dtype=torch.int64):
    return torch.tensor(values, dtype=dtype).npu()


def attend(query=(2, 4, 5, 8), key=(2, 2, 7, 8), value=None, heads=4, layout="BNSD", **options):
    tensors = ones(*query), ones(*key), ones(*value or key)
    return npu.npu_fusion_attention(*tensors, heads, layout, **options)


def packed(ends=(2, 5), **options):
    lengths = {"actual_seq_qlen": ends, "actual_seq_kvlen": ends}
    return attend((5, 4, 8), (5, 2, 8), layout="TND", **lengths, **options)


def attend_backward(**options):
    x = ones(1, 1, 2, 8)
    return npu.npu_fusion_attention_grad(x, x, x, x, 1, "BNSD", **options)


def statistics():
    return dict.fromkeys(["softmax_max", "softmax_sum", "attention_in"], ones(1, 1, 2, 8))


def multiply(x=None, weight=None, **options):
    defaults = {"group_list": ints(1, 3), "split_item": 2, "group_type": 0}
    x, weight = ones(3, 4) if x is None else x, ones(2, 4, 5) if weight is None else weight
    return npu.npu_grouped_matmul([x], [weight], **defaults | options)


def route(experts=None, **options):
    experts = ones(3, 2, dtype=torch.int32) if experts is None else experts
    return npu.npu_moe_init_routing_v2(ones(3, 4), experts, **{"expert_num": 4} | options)


def adam_w(grad, amsgrad=False, **options):
    return npu.npu_apply_adam_w(0.5, 0.5, 1, 0, 0.9, 0.9, 0, grad, None, amsgrad, False, **options)


def rotate(x, table, *rest):
    return npu.npu_rotary_mul(ones(*x), ones(*table), ones(*table), *rest)


def loss(target, **options):
    return npu.npu_cross_entropy_loss(ones(2, 3), target, **options)


NONSENSE = {
    "should be BSH/SBH/BNSD/BSND/TND": lambda: attend(layout="NBSD"),
    "should be 3 dimensional for input_layout BSH": lambda: attend(layout="BSH"),
    "head_num must > 0": lambda: attend(heads=0),
    "query should have head_num heads": lambda: attend(heads=2),
    "key and value should have whole heads": lambda: attend((2, 5, 32), (2, 7, 12), layout="BSH"),
    "a multiple of the heads of key": lambda: attend(key=(2, 3, 7, 8)),
    "one batch size": lambda: attend(key=(1, 2, 7, 8)),
    "qD and kD should be same": lambda: attend(key=(2, 2, 7, 4)),
    "differ only in their head width": lambda: attend(value=(2, 2, 6, 8)),
    "range of (0, 1], but got 0": lambda: attend(keep_prob=0),
    "range of [0,6], but got 7": lambda: attend(sparse_mode=7),
    "range of [0,5) or (5,8], but got 5": lambda: packed(sparse_mode=5),
    "only supported when input_layout=TND": lambda: attend(softmax_layout="TND"),
    "cannot be empty": lambda: packed(None),
    "within 5 tokens, but got [3, 2]": lambda: packed([3, 2]),
    "within 5 tokens, but got [2, 6]": lambda: packed([2, 6]),
    "BNSD is not TND": lambda: attend(actual_seq_qlen=[5], actual_seq_kvlen=[7]),
    "unsupported atten_mask shape, the shape is [7, 5]": lambda: attend(atten_mask=mask(7, 5)),
    "atten_mask not implemented for DT_FLOAT": lambda: attend(atten_mask=ones(5, 7)),
    "needs a prefix for each": lambda: attend(atten_mask=mask(5, 7), sparse_mode=6),
    "prefix 8 is not within": lambda: attend(atten_mask=mask(5, 7), sparse_mode=5, prefix=[1, 8]),
    "unsupported pse shape, the shape is [2, 4, 5, 6]": lambda: attend(pse=ones(2, 4, 5, 6)),
    "sink should have shape [4]": lambda: attend(sink=ones(2)),
    "on the same device, but got atten_mask is on cpu": lambda: attend(atten_mask=mask(5, 7).cpu()),
    "but got gamma is on npu:1": lambda: npu.npu_rms_norm(ones(2, 4), ones(4).to("npu:1")),
    "attention_in should be given": attend_backward,
    "numels is 0": lambda: attend_backward(keep_prob=0.5, **statistics()),
    "gamma should have shape [4], but got [1]": lambda: npu.npu_rms_norm(ones(2, 4), ones(1)),
    "should not be bigger than self": lambda: npu.npu_rms_norm(ones(4), ones(1, 4)),
    "x2 should have shape [2, 4]": lambda: npu.npu_add_rms_norm(ones(2, 4), ones(4), ones(4)),
    "self not implemented for DT_INT64": lambda: npu.npu_fast_gelu(ints(1)),
    "either none or tanh": lambda: npu.npu_gelu(ones(2), approximate="erf"),
    "should be even, but self has shape [2, 3]": lambda: npu.npu_swiglu(ones(2, 3)),
    "Dimension out of range": lambda: npu.npu_swiglu(ones(2), 1),
    "0 (erf) or 1 (tanh)": lambda: npu.npu_geglu(ones(2), -1, 2),
    "half or interleave": lambda: rotate((2, 1, 4), (2, 1, 4), "quarter"),
    "must be an even number": lambda: rotate((2, 1, 3), (2, 1, 3)),
    "should have the full head width": lambda: rotate((2, 1, 4), (2, 1, 2)),
    "Requires manual passing group_type": lambda: multiply(group_type=None),
    "must be -1, 0 or 2, but now is [1]": lambda: multiply(group_type=1),
    "Invalid value of split_item [4]": lambda: multiply(split_item=4),
    "2 weights for 3 groups": lambda: multiply(group_list=ints(1, 2, 3)),
    "cumulative ends of groups within 3, but got [2, 1]": lambda: multiply(group_list=ints(2, 1)),
    "sizes of groups within 3, but got [1, 3]": lambda: multiply(group_list_type=1),
    "group 0 cannot be multiplied": lambda: multiply(ones(3, 5)),
    "bias should have shape [2, 5]": lambda: multiply(bias=[ones(5)]),
    "but got group_list is on cpu": lambda: multiply(group_list=torch.tensor([1, 3])),
    "padded_mode=True": lambda: npu.npu_moe_token_permute(ones(2, 4), ints(0, 1), 0, True),
    "as many rows": lambda: npu.npu_moe_token_permute(ones(3, 4), ints(0, 1)),
    "drops more than": lambda: npu.npu_moe_token_permute(ones(2, 4), ints(0, 1), -3),
    "sorted_indices should have shape [4]": lambda: npu.npu_moe_token_unpermute(
        ones(4, 4), ints(0, 1), ones(2, 2)
    ),
    "expert_num should be positive": lambda: route(expert_num=-1),
    "but got [2, 5)": lambda: route(active_expert_range=[2, 5]),
    "expert_capacity should be positive": lambda: route(drop_pad_mode=1),
    "needs scale and offset": lambda: route(quant_mode=0),
    "out of bounds for 3 classes": lambda: loss(ints(0, 3)),
    "mean, sum or none": lambda: loss(ints(0, 1), reduction="batchmean"),
    "pass out=(var, m, v)": lambda: adam_w(ones(2)),
    "grad should have shape [2]": lambda: adam_w(ones(3), out=ones(3, 2).unbind()),
    "max_grad_norm input must be entered": lambda: adam_w(ones(2), True, out=ones(3, 2).unbind()),
    "must be divisible by size": lambda: npu.npu_sign_bits_pack(ones(17), 2),
    "less than or equal to zero": lambda: npu.npu_sign_bits_pack(ones(8), 0),
    "input not implemented for DT_FLOAT": lambda: npu.npu_sign_bits_unpack(ones(1), 1, torch.half),
    "unknown format type:7": lambda: npu.npu_format_cast(ones(2), 7),
    "customize_dtype should be a dtype": lambda: npu.npu_format_cast(ones(2, 2), 29, -5),
    "updates should have shape [1, 3]": lambda: npu.npu_scatter_nd_update(
        ones(2, 3), ints(0).view(1, 1), ones(3)
    ),
    "from 1 to 1 coordinates": lambda: npu.npu_scatter_nd_update(ones(2), ints(0, 0), ones()),
    "a name from get_hccl_comm_name": lambda: npu.npu_mm_all_reduce_base(*ones(2, 2, 2), "world"),
    "Expected NPU tensor": lambda: npu.get_npu_format(torch.ones(2)),
}

LIMITS = {
    "unsupported atten_mask shape": lambda: attend(atten_mask=mask(2, 1, 1, 7)),
    "the shape is [1, 4, 5, 7]": lambda: attend(atten_mask=mask(1, 4, 5, 7)),
    "the shape is [1, 5, 7]": lambda: attend(atten_mask=mask(1, 5, 7)),
    "atten_mask_shape to [2048,2048]": lambda: attend(atten_mask=mask(5, 7), sparse_mode=3),
    "atten_mask_shape to [3072,2048]": lambda: attend(
        atten_mask=mask(5, 7), sparse_mode=6, prefix=[3, 3]
    ),
    "True just above the diagonal": lambda: attend(
        atten_mask=(~mask(2048, 2048)).tril(), sparse_mode=2
    ),
    "no valid data block": lambda: attend(atten_mask=mask(5, 7), pre_tockens=-2, next_tockens=1),
    "unsupported pse shape": lambda: attend(pse=ones(2, 1, 5, 7)),
    "pse not implemented for DT_FLOAT16": lambda: attend(pse=ones(2, 4, 5, 7).half()),
    "Head dim must <= 768, but got 770": lambda: attend((1, 4, 1, 770), (1, 4, 1, 770)),
    "kD >= vD": lambda: attend(value=(2, 2, 7, 16)),
    "gamma not implemented for DT_FLOAT16": lambda: npu.npu_rms_norm(ones(2, 4), ones(4).half()),
    "gamma not implemented for DT_FLOAT,": lambda: npu.npu_add_rms_norm(
        *ones(2, 2, 4).half(), ones(4)
    ),
    "r1 should be 3 or 4 dimensional": lambda: rotate((1, 2, 3, 4), (3, 4)),
    "should be less than 896": lambda: rotate((1, 1, 1024), (1, 1, 1024)),
    "should have one dtype": lambda: multiply(ones(3, 4).half()),
    "bias should be Float": lambda: multiply(
        ones(3, 4).bfloat16(), ones(2, 4, 5).bfloat16(), bias=[ones(2, 5).bfloat16()]
    ),
    "group_list not implemented for DT_INT32": lambda: multiply(group_list=ints(1, 3).int()),
    "x can not be transposed": lambda: multiply(ones(4, 3).T),
    "separated y cases do not support": lambda: multiply(split_item=0),
    "x should be transposed": lambda: multiply(ones(4, 3), ones(3, 5), group_type=2),
    "sorted_indices not implemented for DT_INT64": lambda: npu.npu_moe_token_unpermute(
        ones(2, 4), ints(0, 1)
    ),
    "expert_idx not implemented for DT_INT64": lambda: route(ones(3, 2).long()),
    "self not implemented for DT_BFLOAT16": lambda: npu.npu_sign_bits_pack(ones(8).bfloat16(), 1),
}

MISSING = {
    "sparse_mode 7 and 8": lambda: packed(atten_mask=mask(5, 5), sparse_mode=7),
    "pse with input_layout TND": lambda: packed(pse=ones(1, 4, 1, 3)),
    "a compressed ALiBi pse": lambda: attend((2, 4, 1025, 8), pse=ones(1, 4, 1024, 7)),
    "activation_input": lambda: multiply(activation_input=[ones(2, 5)]),
    "a quant_mode other than": lambda: route(quant_mode=2),
    "a tensor as the format": lambda: npu.npu_format_cast_(ones(1), ints(2)),
    "the z-loss": lambda: loss(ints(0, 1), return_zloss=True),
}


@pytest.mark.parametrize("message", NONSENSE)
def test_nonsense_raises_whatever_the_limits(message):
    _C.set_limit_mode("off")
    with pytest.raises((RuntimeError, IndexError), match=re.escape(message)):
        NONSENSE[message]()


@pytest.mark.parametrize("message", LIMITS)
def test_what_only_the_card_refuses_follows_the_limits(message):
    with pytest.raises(RuntimeError, match=re.escape(message)):
        LIMITS[message]()
    _C.set_limit_mode("off")
    assert tensors_in(LIMITS[message]())[0].isfinite().all()


@pytest.mark.parametrize("message", MISSING)
def test_what_is_missing_says_so(message):
    with pytest.raises(NotImplementedError, match=f"does not implement {re.escape(message)}"):
        MISSING[message]()


def test_a_310p_refuses_a_dtype_for_the_tiles_of_a_format(python):
    source = """
        import pytest, torch, torch_npu
        x = torch.ones(2, 2, device="npu")
        torch_npu.npu_format_cast(x, 29)
        for option in ("customize_dtype", "input_dtype"):
            with pytest.raises(RuntimeError, match="customize_dtype is not supported"):
                torch_npu.npu_format_cast(x, 29, **{option: torch.int32})
    """
    python(source, options=["--chip", "310p"])


def test_a_padding_mask_that_would_broadcast_is_refused_until_it_is_allowed():
    """vllm-project/vllm-ascend#6573"""
    query, key, value = tensors = list(torch.randn(3, 2, 4, 6, 8).npu())
    padding = (torch.arange(6) >= torch.tensor([[6], [4]])).view(2, 1, 1, 6)
    with pytest.raises(RuntimeError, match=r"unsupported atten_mask shape.*\[2, 1, 1, 6\]"):
        npu.npu_fusion_attention(query, key, value, 4, "BNSD", atten_mask=padding.npu())
    with foothill.allow(op="npu_fusion_attention"):
        result = npu.npu_fusion_attention(query, key, value, 4, "BNSD", atten_mask=padding.npu())
    assert_near(result[0], formulas.attention(*on_cpu_in_float64(tensors), excluded=padding)[0])


@pytest.mark.parametrize(
    "name", ["npu_apply_adam_w", "_npu_apply_adam_w_", "npu::_npu_apply_adam_w_"]
)
def test_adam_is_allowed_by_its_name_or_by_its_former_one(name):
    grad, *state = (ones(2, dtype=torch.float64) for _ in range(4))
    with pytest.raises(RuntimeError, match="DT_DOUBLE"):
        adam_w(grad, out=tuple(state))
    with foothill.allow(op=name):
        assert adam_w(grad, out=tuple(state))[1].dtype == torch.float64
