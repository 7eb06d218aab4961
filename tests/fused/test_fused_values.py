"""The results of single ops, beyond what their rows in fused_cases.py show."""

import fused_formulas as formulas
import pytest
import torch
import torch_npu
from fused_cases import CASES, assert_near, gradients, on_cpu_in_float64, tensors_in
from torch_npu import Format

import foothill

DTYPES = [torch.float32, torch.float16, torch.bfloat16]


@pytest.mark.parametrize("name", ["gemma_rms_norm", "grouped_matmul", "moe_init_routing_v2"])
def test_where_the_vendor_has_no_derivative_backward_warns_and_passes_nothing_on(name):
    x, *others = CASES[name].on_device()
    result = tensors_in(CASES[name].op(x.requires_grad_(), *others))[0]
    with pytest.warns(UserWarning, match="an autograd kernel was not registered"):
        (result.sum() + x.sum()).backward()
    assert x.grad.eq(1).all()


def test_the_norms_keep_their_statistic_in_float32():
    x = torch.randn(3, 8, dtype=torch.bfloat16, device="npu")
    assert torch_npu.npu_rms_norm(x, x[0])[1].dtype == torch.float32
    assert torch_npu.npu_add_rms_norm(x, x, x[0])[1].dtype == torch.float32


def test_rotary_tables_of_another_dtype_are_rounded_first():
    x, cos, sin = CASES["rotary_mul"].on_device()
    expected = torch_npu.npu_rotary_mul(x.half(), cos.half(), sin.half())
    assert torch.equal(torch_npu.npu_rotary_mul(x.half(), cos, sin), expected)


def test_a_rotation_matrix_replaces_the_mode_and_has_no_gradient():
    x, cos, sin = CASES["rotary_mul"].on_device(requires_grad=True)
    rotate = torch.randn(8, 8, device="npu")
    result = torch_npu.npu_rotary_mul(x, cos, sin, rotate=rotate)
    x, cos, sin, rotate = on_cpu_in_float64([x, cos, sin, rotate])
    assert_near(result, x * cos + x @ rotate * sin)
    with pytest.raises(NotImplementedError, match="no gradient when rotate is given"):
        result.sum().backward()


def test_sign_bits_fill_a_byte_from_its_lowest_bit():
    x = torch.tensor([5, -1, 0, -0.0, -2, -3, -4, -5, -6, 7], device="npu")
    assert torch_npu.npu_sign_bits_pack(x, 2).tolist() == [[0b1101], [0b10]]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("amsgrad", [False, True])
@pytest.mark.parametrize("maximize", [False, True])
def test_adam_w_follows_pytorch(dtype, amsgrad, maximize):
    state = [torch.randn(7).to("npu", dtype), *torch.zeros(2, 7).to("npu", dtype)]
    largest = torch.zeros_like(state[0])
    (weight,) = on_cpu_in_float64(state[:1])
    optimizer = torch.optim.AdamW(
        [weight], 0.1, (0.8, 0.5), 1e-3, 0.2, amsgrad, maximize=maximize, foreach=False
    )
    for step in range(4):
        grad = (torch.randn(7) / 4**step).to(dtype)
        weight.grad = grad.double()
        optimizer.step()
        settings = (0.8**step, 0.5**step, 0.1, 0.2, 0.8, 0.5, 1e-3)
        results = torch_npu.npu_apply_adam_w(
            *settings, grad.npu(), largest, amsgrad, maximize, out=state
        )
        largest = torch.maximum(largest, state[2])
        assert all(result is given for result, given in zip(results, state, strict=True))
    moments = optimizer.state[weight]
    assert_near(state, [weight, moments["exp_avg"], moments["exp_avg_sq"]], dtype)


def test_adam_with_nesterov_momentum_follows_the_formula():
    grad, *state = tensors = torch.rand(4, 7, device="npu")
    expected = formulas.adam(*on_cpu_in_float64(tensors), nesterov=True)
    torch_npu.npu_apply_adam(0.6, 0.7, 0.1, 0.8, 0.9, 0.01, grad, False, True, out=state)
    assert_near(state, expected)


@pytest.mark.parametrize("batch", [(), (2,), (2, 2)])
@pytest.mark.parametrize("depth", [1, 2])
def test_a_scatter_takes_indices_of_any_rank(batch, depth):
    x, updates = torch.zeros(4, 4), torch.randn((*batch, *[4] * (2 - depth)))
    rows = torch.randperm(4)[: torch.Size(batch).numel()].view(batch)
    indices = torch.stack([rows] * depth, -1)
    result = torch_npu.npu_scatter_nd_update_(x.npu(), indices.npu(), updates.npu())
    x[indices.unbind(-1)] = updates
    assert torch.equal(result.cpu(), x)


def test_a_scatter_skips_the_slots_that_are_padding():
    cache, updates = torch.zeros(3, 2, device="npu"), torch.ones(2, 2, device="npu")
    torch_npu.npu_scatter_nd_update_(cache, torch.tensor([[1], [-1]], device="npu"), updates)
    assert cache.tolist() == [[0, 0], [1, 1], [0, 0]]
    with pytest.raises(foothill.LimitError, match="out of bounds"):
        torch_npu.npu_scatter_nd_update_(
            cache, torch.tensor([[1, -1]], device="npu"), updates[0, :1]
        )


def test_a_scatter_skips_what_is_out_of_bounds_once_that_is_allowed():
    x, updates = torch.zeros(3, device="npu"), torch.tensor([1.0, 2, 3], device="npu")
    indices = torch.tensor([[-1], [1], [3]], device="npu")
    with pytest.raises(RuntimeError, match=r"out of bounds for shape \[3\]"):
        torch_npu.npu_scatter_nd_update_(x, indices, updates)
    with foothill.allow(op="npu_scatter_nd_update_"):
        assert torch_npu.npu_scatter_nd_update_(x, indices, updates) is x
    assert x.tolist() == [0, 2, 0]


@pytest.fixture
def internal_formats(monkeypatch):
    monkeypatch.setattr(torch.npu.config, "allow_internal_format", True)


def test_a_new_tensor_has_the_format_of_its_rank_and_a_view_that_of_its_base():
    tensors = [torch.empty([2] * rank, device="npu") for rank in range(7)]
    names = [str(torch_npu.get_npu_format(tensor)) for tensor in tensors]
    assert names == ["ND", "ND", "ND", "ND", "NCHW", "NCDHW", "ND"]
    assert torch_npu.get_npu_format(tensors[4][0]) == Format.NCHW


def test_a_cast_between_plain_formats_relabels_the_tensor_itself():
    x = torch.ones(2, 2, 2, 2, device="npu")
    assert torch_npu.npu_format_cast(x, Format.ND) is x
    assert torch_npu.get_npu_format(x) == Format.ND


@pytest.mark.parametrize("cast", [torch_npu.npu_format_cast, torch_npu.npu_format_cast_])
def test_a_format_that_only_the_vendors_manual_has_is_taken(cast):
    x = torch.ones(2, 2, 2, device="npu")
    assert torch_npu.get_npu_format(cast(x, Format.NCL)) == Format.NCL


@pytest.mark.usefixtures("internal_formats")
@pytest.mark.parametrize("dtype", [3, torch.int32])
def test_the_dtype_of_a_formats_tiles_changes_no_value(dtype):
    x = torch.arange(6, dtype=torch.int32, device="npu").view(2, 3).clone()
    cast = torch_npu.npu_format_cast(x, Format.FRACTAL_NZ, customize_dtype=dtype)
    assert torch_npu.get_npu_format(cast) == Format.FRACTAL_NZ
    torch.testing.assert_close(cast, x)


def test_internal_formats_are_off_by_default(capfd):
    x = torch.ones(2, 2, 2, 2, device="npu")
    assert torch_npu.get_npu_format(torch_npu.npu_format_cast(x, Format.FRACTAL_Z)) == Format.NCHW
    assert "while allow_internal_format=False" in capfd.readouterr().err


@pytest.mark.usefixtures("internal_formats")
def test_a_cast_to_an_internal_format_copies_and_keeps_values_and_gradients():
    x = torch.randn(3, 4, device="npu", requires_grad=True)
    cast = torch_npu.npu_format_cast(x, Format.FRACTAL_NZ)
    like = torch_npu.npu_format_cast(x, cast)
    back = torch_npu.npu_format_cast(cast, 2)
    formats = [torch_npu.get_npu_format(each) for each in (x, cast, cast.detach(), like, back)]
    assert formats == [2, 29, 29, 29, 2]
    (exact,) = on_cpu_in_float64([x])
    assert_near(gradients(torch_npu.npu_gelu(back), [x]), gradients(formulas.gelu(exact), [exact]))
    assert torch_npu.npu_format_cast_(back, 29) is back
    assert torch_npu.get_npu_format(back) == 29


@pytest.mark.usefixtures("internal_formats")
def test_a_format_ends_with_its_storage():
    before = torch.npu.memory_allocated()
    for _ in range(100):
        assert torch_npu.get_npu_format(torch.ones(2, 2, device="npu")) == Format.ND
        torch_npu.npu_format_cast(torch.ones(2, 2, device="npu"), 29)
    assert torch.npu.memory_allocated() == before


def test_without_sections_the_cache_mode_has_no_effect():
    query, table = torch.randn(3, 32, device="npu"), torch.randn(4, 16, device="npu")
    arguments = torch.arange(3).npu(), query, query, table, 16
    interleaved = torch_npu.npu_mrope(*arguments, mrope_section=[0, 0, 0], cache_mode="interleave")
    assert torch.equal(interleaved[0], torch_npu.npu_mrope(*arguments)[0])


def test_routing_no_tokens_does_not_read_the_scale():
    x, experts = torch.empty(0, 8, device="npu"), torch.empty(0, 2, device="npu").int()
    rows, *_ = torch_npu.npu_moe_init_routing_v2(
        x, experts, scale=x[:, 0], quant_mode=1, expert_num=4, active_expert_range=[0, 4]
    )
    assert (rows.shape, rows.dtype) == ((0, 8), torch.int8)
