"""Each kind of rule in the table of kernel limits, and what the report makes of the other chips."""

import json

import pytest
import torch
import torch.nn.functional as F
import torch_npu

import foothill


def ones(*shape, dtype=torch.float32):
    return torch.ones(shape, dtype=dtype).npu()


def doubles(*shape):
    return ones(*shape, dtype=torch.float64)


# A call that the CPU takes, and the card's words against it.
REFUSED = {
    "std": (lambda: doubles(3).std(), "self not implemented for DT_DOUBLE"),
    "var_mean": (lambda: torch.var_mean(doubles(3)), "self not implemented for DT_DOUBLE"),
    "svd": (lambda: torch.linalg.svd(doubles(2, 2)), "not implemented for DT_DOUBLE"),
    "many channels": (
        lambda: F.group_norm(ones(1, 8001, 2).requires_grad_(), 1).sum().backward(),
        "Expected C / group <= 8000",
    ),
    "a large matrix": (
        lambda: torch.linalg.cholesky(ones(1).expand(8193, 8193)),
        "less than or equal to 8192",
    ),
    "a unit diagonal": (
        lambda: torch.linalg.solve_triangular(*doubles(2, 2, 2), upper=True, unitriangular=True),
        "unitriangular mode only support float",
    ),
    "a mode": (lambda: ones(1).div(2, rounding_mode="up"), "found 'up'\n.*ERR01001"),
    "a sorter": (
        lambda: torch.searchsorted(ones(2), ones(1), sorter=ones(2).int()),
        "sorter must be a tensor of long dtype",
    ),
    "celu": (lambda: F.celu(doubles(3)), "not implemented for DT_DOUBLE"),
    "expm1": (lambda: doubles(3).expm1(), "aclnnExpm1 failed"),
    "trunc": (lambda: ones(2, dtype=torch.bool).trunc(), "not implemented for DT_BOOL"),
    "both": (lambda: ones(2).short() % ones(2).short(), "not implemented for DT_INT16"),
    "a list": (lambda: torch.cat([ones(2, dtype=torch.complex128)] * 2), "DT_COMPLEX128"),
    "a dtype argument": (lambda: torch.arange(3, dtype=torch.uint8, device="npu"), "DT_UINT8"),
    "a backward op": (lambda: F.elu(doubles(3).requires_grad_())[0].backward(), "DT_DOUBLE"),
    "an attribute": (lambda: F.max_pool3d(ones(1, 1, 4, 4, 4), 2, dilation=2), "dilation only"),
    "epsilon": (lambda: F.group_norm(ones(2, 4), 2, eps=0), "eps to be greater than 0"),
    "a result's rank": (lambda: ones(*[1] * 8)[ones(1, 1).long()], "less than or equal 8"),
    "a 3-D grid's gradient": (
        lambda: (
            F.affine_grid(ones(1, 3, 4).requires_grad_(), [1, 1, 2, 2, 2], True).sum().backward()
        ),
        "needs 4d",
    ),
    "float8 in a copy's shape": (
        lambda: ones(4, dtype=torch.float8_e5m2).flip(0),
        "DT_FLOAT8_E5M2",
    ),
    "a float8 product": (
        lambda: torch._scaled_mm(
            *[ones(16, 16, dtype=torch.float8_e4m3fn).t()] * 2, ones(), ones()
        ),
        "support for Ascend910B is not implemented",
    ),
    "a vendor's op": (
        lambda: torch_npu.npu_group_norm_silu(doubles(2, 4), None, None, 2),
        "DT_DOUBLE",
    ),
    "interleaved tables": (
        lambda: torch_npu.npu_rotary_mul(ones(2, 3, 4, 8), *[ones(2, 1, 4, 8)] * 2, "interleave"),
        "x, cos and sin is not supported",
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_has_the_cards_words(name):
    call, words = REFUSED[name]
    with pytest.raises(foothill.LimitError, match=words):
        call()


def test_two_dtypes_must_agree():
    with pytest.raises(foothill.LimitError, match="same dtype, but found input DT_BFLOAT16 and"):
        F.group_norm(ones(2, 4, dtype=torch.bfloat16), 2, ones(4), ones(4))


def test_what_the_source_lets_past_the_kernel_is_not_refused():
    assert doubles(3).var(correction=0.5).item() == 0  # It runs on the CPU.
    assert (ones(2).short() % ones(2).int()).tolist() == [0, 0]  # They promote to int32.
    assert ones(*[1] * 9).sqrt_().item() == 1  # Only the form with a result counts dimensions.


def test_an_error_has_the_vendors_closing_line(monkeypatch):
    line = r"\n\[ERROR\] [-\d:]+ \(PID:\d+, Device:0, RankID:-1\) "
    with pytest.raises(foothill.LimitError, match=line + "ERR00100 PTA call acl api failed\n"):
        doubles(3).std()
    with pytest.raises(foothill.LimitError, match=line + "ERR01007 OPS feature not supported\n"):
        ones(2, 2, 2, 2).contiguous(memory_format=torch.channels_last)
    monkeypatch.setenv("TORCH_NPU_COMPACT_ERROR_OUTPUT", "1")
    with pytest.raises(foothill.LimitError, match=r"\]\.\nfoothill"):
        doubles(3).std()


def test_a_bound_that_only_the_manual_states_is_a_hazard():
    with pytest.warns(foothill.LimitWarning, match="at most 200,000 rows"):
        loss, *_ = torch_npu.npu_cross_entropy_loss(ones(200_001, 1), ones(200_001).long() - 1)
    assert loss.item() == 0


def test_a_mask_that_a_card_has_misread_is_a_hazard():
    cache = ones(8, 128, 128, dtype=torch.float16)
    paged = {"block_table": torch.arange(8).int()[None].npu(), "block_size": 128, "num_heads": 2}
    with pytest.warns(foothill.LimitWarning, match="past key 512"):
        torch_npu.npu_fused_infer_attention_score(
            cache[:1, :1],
            cache,
            cache,
            atten_mask=ones(1, 1, 1, 1024) == 0,
            actual_seq_lengths_kv=[1024],
            **paged,
        )


def test_the_report_names_other_chips_and_the_ai_cpu(python, tmp_path):
    source = """
        import torch
        x = torch.ones(2, 2).npu()
        x @ x
        x.bfloat16().exp()
        torch.ones(2, dtype=torch.float64).npu().neg()
    """
    python(source, ["--report", tmp_path / "out.json"])
    report = json.loads((tmp_path / "out.json").read_text())
    chips = {each["op"]: each["detail"].split(":")[0] for each in report["refused_elsewhere"]}
    assert chips["aten::matmul"] == "On 310B"
    assert chips["aten::exp"].startswith("On 910A, 310P") and "aten::neg" not in chips
    assert [(each["op"], each["detail"]) for each in report["on_ai_cpu"]] == [
        ("aten::neg", "float64")
    ]
