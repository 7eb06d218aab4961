"""Ops that PyTorch calls on an accelerator and lacks on the CPU."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close


@pytest.mark.parametrize("cell", [nn.LSTMCell, nn.GRUCell])
def test_fused_cells_differentiate_twice(cell):
    module = cell(2, 3).double().npu()
    inputs = torch.randn(2, 2, dtype=torch.float64, device="npu", requires_grad=True)
    assert torch.autograd.gradcheck(module, inputs)
    assert torch.autograd.gradgradcheck(module, inputs)


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_sync_batch_norm_over_uneven_ranks_is_batch_norm_of_the_whole(dtype):
    wide = torch.promote_types(dtype, torch.float32)
    batch, upstream = torch.randn(2, 7, 3, 4).to(dtype)
    weight, bias = torch.randn(2, 3, dtype=wide)
    running = [torch.zeros(3, dtype=wide), torch.ones(3, dtype=wide)]
    ours = [statistic.npu() for statistic in running]
    leaves = [tensor.to(wide, copy=True).requires_grad_() for tensor in (batch, weight, bias)]
    expected = F.batch_norm(leaves[0], *running, *leaves[1:], training=True)
    expected.backward(upstream.to(wide))

    weight, bias = weight.npu(), bias.npu()
    ranks = list(zip(batch.npu().split([2, 5]), upstream.npu().split([2, 5]), strict=True))
    stats = [torch.batch_norm_stats(x, 1e-5) for x, _ in ranks]
    stats.append((torch.zeros_like(bias),) * 2)  # What a rank with an empty batch sends.
    counts = torch.tensor([8, 20, 0], device="npu")
    means, invstds = (torch.stack(column) for column in zip(*stats, strict=True))
    moments = torch.batch_norm_gather_stats_with_counts(
        ranks[0][0], means, invstds, *ours, 0.1, 1e-5, counts.to(wide)
    )
    output = torch.cat([torch.batch_norm_elemt(x, weight, bias, *moments, 1e-5) for x, _ in ranks])
    partial = [
        torch.batch_norm_backward_reduce(dy, x, *moments, weight, True, True, True)
        for x, dy in ranks
    ]
    sum_dy, sum_dy_xmu, weight_grad, bias_grad = map(sum, zip(*partial, strict=True))
    input_grad = torch.cat(
        [
            torch.batch_norm_backward_elemt(dy, x, *moments, weight, sum_dy, sum_dy_xmu, counts)
            for x, dy in ranks
        ]
    )

    assert_close(
        [output, *ours, input_grad, weight_grad, bias_grad],
        [expected.to(dtype), *running, leaves[0].grad.to(dtype), leaves[1].grad, leaves[2].grad],
        check_device=False,
    )


@pytest.mark.parametrize("op", [torch.mm, torch.bmm, torch.addmm, torch.baddbmm])
def test_products_with_a_wider_result(op):
    shape = (4, 4) if op in (torch.mm, torch.addmm) else (2, 4, 4)
    operands = list(torch.randn(2 if op in (torch.mm, torch.bmm) else 3, *shape).bfloat16())
    expected = op(*(operand.double() for operand in operands)).float()
    on_device = [operand.npu() for operand in operands]
    assert_close(op(*on_device, out_dtype=torch.float32).cpu(), expected)
    out = torch.empty(0, device="npu")
    assert_close(op(*on_device, out_dtype=torch.float32, out=out).cpu(), expected)
    with pytest.raises(RuntimeError, match="out_dtype must be"):
        op(*on_device, out_dtype=torch.float16)


def test_a_histogram_of_integers():
    experts = torch.randint(8, (100,), dtype=torch.int32)
    counts = torch.histc(experts.npu(), bins=8, min=0, max=7)
    assert counts.dtype == torch.int32
    assert counts.tolist() == experts.bincount(minlength=8).tolist()
